"""Japanese, mora by mora."""
