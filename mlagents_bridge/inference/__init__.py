"""Complete a spec from the structure of the graph."""
