"""Open, decode and write files, within the limits. Nothing here knows about ONNX or Unity."""
