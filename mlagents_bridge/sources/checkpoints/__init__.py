"""Checkpoints that are read as plain data: no training library is needed, and no code from the file runs."""
