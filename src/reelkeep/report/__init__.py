"""The report of a bench: one HTML page, plots and tables, all from results.json. No torch."""
