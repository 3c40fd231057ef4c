"""Rules about a model's inputs and outputs. They cover what the Inspector checks, and what it overlooks."""
