"""Our reading of ST-Prompt (Pei et al., 2023), of which only a description is known."""
