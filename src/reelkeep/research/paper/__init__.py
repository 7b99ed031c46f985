"""The ESSENTIAL paper's protocols, ablations and figures."""
