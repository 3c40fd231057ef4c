"""Compile a source graph and its plan to the core: the few operator forms that all of Unity's engines get right."""
