"""Read agents from prefabs and scenes.

documents.py and fields.py read Unity's YAML. loader.py turns a file into a tree (hierarchy.py), with nested prefabs
found by guids.py and changed by instances.py. agents.py finds the agents in the tree, and asks sensors.py,
physics.py and scripts.py what each one senses.
"""
