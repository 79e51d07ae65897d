"""Corpora: reading them, and running detection over them."""
