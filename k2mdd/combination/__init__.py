"""Output-level combination of models: minimum Bayes risk, confusion networks and ROVER."""
