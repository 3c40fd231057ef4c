"""The checkpoints that mlagents-learn saves, from its Python package 0.26 on."""
