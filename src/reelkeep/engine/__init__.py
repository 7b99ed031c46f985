"""What the public API and the bench do with a model, with one file per verb."""
