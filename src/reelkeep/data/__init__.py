"""Reading labelled clips from folders, list files and feature files."""
