"""What the ESSENTIAL paper ran and reports, and how a run departs from it."""
