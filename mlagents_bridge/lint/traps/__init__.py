"""Rules about what the engines make of a graph, whether or not it is in ML-Agents form."""
