"""One builder for every graph: canonical or with errors, over any stream."""
