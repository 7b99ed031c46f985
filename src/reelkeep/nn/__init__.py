"""PyTorch modules that methods are built from: encoders, retrieval, prompts and classifiers."""
