"""A network in 8-bit integers, which ONNX Runtime runs on the CPU.

It is made from the torch network by ONNX Runtime's own tools. Its ranges are fixed, so no frame's
output depends on what else is in the batch.
"""

import contextlib
import functools
import io
import logging
import os
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn

from k2mdd.errors import InputError

INT8 = "int8.onnx"
_INPUT = "inputs"


def onnx_of(network: nn.Module, example: tuple[torch.Tensor, ...], **names: Any) -> bytes:
    """`names` are the `input_names`, `output_names` and `dynamic_axes` of torch's export."""
    exported = io.BytesIO()
    options = names | ({"dynamo": False} if torch.__version__ >= "2.5" else {})
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The shape inference of prim::Constant")  # is harmless
        torch.onnx.export(network, example, exported, opset_version=13, **options)  # type: ignore[arg-type]
    return exported.getvalue()


def onnx_session(content: bytes) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    # Or its threads would take the cores from torch and k2 between calls.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    except Exception as error:  # its errors share no base class
        raise InputError(f"cannot load the ONNX file: {error}") from None


class Int8Network:
    """`content` is an ONNX file that was made from `network` as it is now."""

    def __init__(self, content: bytes, network: nn.Module) -> None:
        self.content, self._checksum = content, _checksum(network)

    def matches(self, network: nn.Module) -> bool:
        """False once its weights have been trained further."""
        return _checksum(network) == self._checksum

    def run(self, network: nn.Module, inputs: torch.Tensor) -> dict[str, torch.Tensor]:
        """As `network(inputs)`, on the CPU. The gradients are those of `network`."""
        session = _shared_session(self.content, os.getpid())
        weights = (weight for weight in network.parameters() if weight.requires_grad)
        outputs = _Rounded.apply(session, network, inputs, *weights)
        return dict(zip((entry.name for entry in session.get_outputs()), outputs, strict=True))


@functools.lru_cache(16)
def _shared_session(content: bytes, process: int) -> Any:
    """One for each process, since a session's threads do not survive a fork."""
    return onnx_session(content)


class _Rounded(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> tuple[torch.Tensor, ...]:  # type: ignore[override]
        session, ctx.network, inputs, *weights = arguments
        ctx.save_for_backward(inputs, *weights)
        return tuple(map(torch.from_numpy, session.run(None, {_INPUT: inputs.numpy()})))

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        inputs, *weights = ctx.saved_tensors
        with torch.enable_grad():
            outputs = [*ctx.network(inputs).values()]
        return None, None, None, *torch.autograd.grad(outputs, weights, gradients)


def quantise(network: nn.Module, blocks: Sequence[torch.Tensor]) -> Int8Network:
    """`blocks` are inputs, (1, rows, width), that set the range of each layer."""
    import onnx
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        feeds = ({_INPUT: block.numpy()} for block in blocks)

        def get_next(self) -> Mapping[str, Any] | None:
            return next(self.feeds, None)

    with torch.no_grad():
        heads = list(network(blocks[0]))
    axes = {_INPUT: {1: "rows"}} | {head: {1: "frames"} for head in heads}
    names = {"input_names": [_INPUT], "output_names": heads, "dynamic_axes": axes}
    with tempfile.TemporaryDirectory(prefix="k2mdd-") as folder, _without_advice():
        exact, rounded = Path(folder, "float.onnx"), Path(folder, INT8)
        exact.write_bytes(onnx_of(network, (blocks[0],), **names))
        quantization.quantize_static(
            exact,
            rounded,
            Reader(),
            per_channel=True,
            weight_type=quantization.QuantType.QInt8,
            reduce_range=True,  # to 7 bits, or without VNNI the sums of products would overflow
            activation_type=quantization.QuantType.QUInt8,
            op_types_to_quantize=["Conv", "Relu", "Add"],
            nodes_to_exclude=_outer_layers(onnx.load(exact).graph.node),
        )
        return Int8Network(rounded.read_bytes(), network)


def _outer_layers(nodes: Sequence[Any]) -> list[str]:
    """The first and the last convolutions, which cost little and whose rounding harms most."""

    def nearest(ordered: Iterable[Any], toward: str, away: str) -> Iterator[str]:
        beyond: set[str] = set()  # the tensors behind some convolution
        for node in ordered:
            is_inner = not beyond.isdisjoint(getattr(node, toward))
            if is_inner or node.op_type == "Conv":
                beyond.update(getattr(node, away))
                yield from [node.name] * (not is_inner)

    return [*nearest(nodes, "input", "output"), *nearest(reversed(nodes), "output", "input")]


@contextlib.contextmanager
def _without_advice() -> Iterator[None]:
    """The tools log to the root, and advise a simplification that the network does not need."""
    root, silent = logging.getLogger(), logging.NullHandler()
    root.addFilter(refuse := lambda record: False)
    root.addHandler(silent)  # or their first line would set up a handler for the whole program
    try:
        yield
    finally:
        root.removeFilter(refuse)
        root.removeHandler(silent)


def _checksum(network: nn.Module) -> list[int]:
    return [int(w.detach().cpu().numpy().view("u4").sum(dtype="u4")) for w in network.parameters()]
