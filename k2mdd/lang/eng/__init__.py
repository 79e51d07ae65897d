"""English, in ARPAbet."""
