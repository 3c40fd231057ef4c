"""The file under check, as the rules see it. Nothing here assumes that it is valid ONNX."""
