"""Sizes past which an input is refused. Each is far above real use, and docs/limits.md lists them."""

MODEL_BYTES = 1024**3  # an ONNX file with its side files, or a checkpoint
MODEL_FIELDS = 1_000_000  # names, sizes and attributes in an ONNX file; a node has 10 to 40
INLINED_BYTES = 256 * 1024**2  # of local functions once written out, since each call repeats their constants
NODES = 100_000  # in a model, with local functions and loops written out
LOOP_TRIPS = 4096  # of one Loop or Scan, or steps of one recurrent layer
TENSOR_ELEMENTS = 2**26  # of one tensor that is computed, for one agent
NESTING = 32  # of subgraphs, local functions, YAML and prefabs
ASSET_BYTES = 512 * 1024**2  # of one prefab or scene
RECORDING_BYTES = 1024**3  # of its arrays, unpacked
SPEC_BYTES = 4 * 1024**2
SPEC_VALUES = 1_000_000  # in a YAML file, with aliases expanded
PATTERN_LENGTH = 2000  # of a regular expression in training settings
PATTERN_STEPS = 1_000_000  # to match all those of one file with the joints; a humanoid takes about 50,000
SLOTS = 10_000  # that a spec names
PICKLE_STEPS = 500_000  # instructions in one pickle; a checkpoint takes about 30 for each tensor
STATE_DICT_TENSORS = 5_000  # in a plain state dict, apart from its optimiser
WRITTEN_VALUES = 250_000  # in a spec file itself
FOLDER_ENTRIES = 100_000  # that are searched for the checkpoint of a run
ZIP_MEMBERS = 100_000  # torch writes one for each tensor
XML_BYTES = 16 * 1024**2  # of a robot's file, with the files that it includes
XML_ELEMENTS = 100_000  # in the same; a humanoid has about 500
XML_NESTING = 200  # each link of a chain is one level, and so is each include
XML_INCLUDES = 1000
