"""Live torch modules. Only this package and `sb3` import torch."""
