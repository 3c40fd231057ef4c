"""Facts about ML-Agents: its model layout, its engines and its projects."""
