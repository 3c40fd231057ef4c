"""ONNX mechanics, with no Unity in them."""
