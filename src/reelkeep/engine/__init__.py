"""What the public API and the bench share: steps from one snapshot to the next."""
