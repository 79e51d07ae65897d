"""Find and explain mispronunciations with k2."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from k2mdd.detector import Detector as Detector
    from k2mdd.errors import InputError as InputError
    from k2mdd.grammar import Grammar as Grammar
    from k2mdd.grammar import Miscues as Miscues
    from k2mdd.grammar import Rule as Rule
    from k2mdd.grammar import load_grammar as load_grammar
    from k2mdd.graphs.compile import compile_graph as compile_graph
    from k2mdd.result import Result as Result

__version__ = "0.1.0"

# Imported on first use, so that `k2mdd install-k2` and the grammar checks run without torch.
_HOMES = {
    "Detector": "detector",
    "Grammar": "grammar",
    "InputError": "errors",
    "Miscues": "grammar",
    "Result": "result",
    "Rule": "grammar",
    "compile_graph": "graphs.compile",
    "load_grammar": "grammar",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'k2mdd' has no attribute {name!r}")
    return getattr(importlib.import_module(f"k2mdd.{_HOMES[name]}"), name)
