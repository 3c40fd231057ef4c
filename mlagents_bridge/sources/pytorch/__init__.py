"""Live torch modules, TorchScript files and .pt2 files. Only this package and `sb3` import torch."""
