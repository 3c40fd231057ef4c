"""Anything that holds a policy, read into one kind of source graph."""
