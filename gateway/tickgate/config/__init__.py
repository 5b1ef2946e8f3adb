"""From a graph file to a checked plan."""
