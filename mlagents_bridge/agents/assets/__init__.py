"""Read agents from prefabs and scenes.

unity_yaml.py reads the files. loader.py turns a file into the tree of hierarchy.py, and guids.py finds the nested
prefabs for it. reader.py finds the agents in the tree, and asks sensors.py and scripts.py what each one senses.
"""
