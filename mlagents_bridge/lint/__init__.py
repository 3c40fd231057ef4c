"""The `check` command: what Unity will make of any ONNX file, whoever made it."""
