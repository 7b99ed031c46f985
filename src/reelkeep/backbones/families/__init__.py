"""One file per backbone family. They import torch only when a model is loaded."""
