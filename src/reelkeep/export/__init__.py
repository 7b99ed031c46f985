"""A model as one ONNX graph that runs without reelkeep."""
