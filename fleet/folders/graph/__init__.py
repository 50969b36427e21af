"""Reading a graph.yaml."""
