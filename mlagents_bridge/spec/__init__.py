"""The spec format: its data, its YAML, and its shapes."""
