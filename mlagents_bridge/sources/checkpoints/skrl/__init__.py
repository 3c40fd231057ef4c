"""skrl's checkpoints."""
