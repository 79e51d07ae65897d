"""One builder for every graph: canonical or with errors, over any stream."""

from k2mdd.graphs.compile import compile_graph

__all__ = ["compile_graph"]
