"""From clips to features: backbones, their speeds, the feature source and its cache."""
