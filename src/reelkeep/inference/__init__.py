"""Using a model or its export: predictions, evaluations, timelines and events."""
