"""An evaluation, as tables and sentences for the terminal, and as one page."""
