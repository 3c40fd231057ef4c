"""The proof: the result and the untouched source play the same seeded decisions, and must act alike."""
