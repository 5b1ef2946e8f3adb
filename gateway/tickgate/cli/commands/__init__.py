"""Each command's options and help. These import only click; a command's work is imported when it runs."""
