"""Rules about graphs that an engine rejects or computes wrongly. They apply to any ONNX file."""
