"""Trains a model from lhotse cuts, on frame targets from k2 alignments."""
