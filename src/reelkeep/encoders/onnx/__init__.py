"""The speeds int8 and fast, on ONNX Runtime."""
