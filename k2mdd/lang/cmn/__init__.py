"""Standard Mandarin."""
