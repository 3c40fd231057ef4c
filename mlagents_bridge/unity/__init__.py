"""Facts about Unity and ML-Agents, and readers for its files."""
