"""Read an agent's sensors and actions from a prefab, a scene, a recording, a model or the running game."""
