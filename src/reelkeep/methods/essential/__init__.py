"""ESSENTIAL (Lee, Bae, Min, Park and Choi, 2025). Equation and table numbers are the paper's."""
