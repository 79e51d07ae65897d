"""From the evidence of the search to verdicts."""
