"""What connects a model to a site's other systems."""
