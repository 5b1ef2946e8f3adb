"""Records in rotated files."""
