"""Acoustic models: features, the network, and the folder that holds a trained one."""
