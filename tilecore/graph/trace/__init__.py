"""The tracer, and numpy's spellings: from a function to a graph."""
