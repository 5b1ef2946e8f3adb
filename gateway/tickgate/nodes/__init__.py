"""The nodes between sources and sinks."""
