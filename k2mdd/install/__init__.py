"""Chooses and installs a matching torch and k2.

Standard library only: `make install` runs this before anything else is installed.
"""
