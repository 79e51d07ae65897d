"""k2 searches over emissions: the first pass, the catch-all windows and long passages."""
