"""One graph from several files, with its vars filled in. A graph that is one plain file imports none of this."""
