"""The `int8` and `fast` encoders: a backbone rewritten as a graph for ONNX Runtime."""
