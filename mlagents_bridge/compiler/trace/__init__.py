"""Arithmetic on one agent's tensors that records core nodes as it goes. Operators are written in terms of it."""
