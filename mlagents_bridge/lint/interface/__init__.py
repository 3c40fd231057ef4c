"""Rules about how a model meets ML-Agents: what the Inspector checks, and what it leaves out."""
