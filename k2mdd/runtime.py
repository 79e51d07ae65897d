"""Checks and settings of the torch and k2 underneath. Importing this imports neither."""

import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from k2mdd.errors import InputError

if TYPE_CHECKING:
    import torch

CPU_BATCH_SECONDS, CUDA_BATCH_SECONDS = 150, 3000
OBJECTS_BETWEEN_COLLECTIONS = 50_000  # imports and batches make many, and hardly any cycles
_CUDA_BYTES_PER_SECOND = 2e6
# k2 only logs "Problem size is too large", and raises the second for that as for all else.
_OVERFLOWS = "out of memory", "Some bad things happened"
_Item = TypeVar("_Item")
_Output = TypeVar("_Output")


class SetupError(ImportError):
    """torch or k2 is missing, or they do not match. The message is one line with the fix."""


def require_k2() -> None:
    _use_fast_kernels_on_amd()
    try:
        import k2  # noqa: F401
        import torch

        torch.zeros(1).numpy()  # fails if numpy is too new for torch
    except (ImportError, OSError, RuntimeError) as error:
        cause = " ".join(str(error).split())
        raise SetupError(f"k2 cannot be loaded ({cause}); run: k2mdd install-k2") from None


def choose_device(name: str) -> "torch.device":
    import k2
    import torch

    try:
        device = torch.device(name)
    except RuntimeError:
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise InputError(f"unknown device {name!r}; use cpu, cuda or cuda:N")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(f"torch finds no device {name}; use --device cpu")
    if device.type == "cuda" and not k2.with_cuda:
        raise InputError("this k2 was built without CUDA; run: k2mdd install-k2 --cuda")
    if device.type == "cuda" and device.index is None:
        return torch.device(
            "cuda", torch.cuda.current_device() if torch.cuda.is_initialized() else 0
        )
    return device


def use_one_thread() -> None:
    """For commands whose workers are processes. The libraries read this when imported."""
    if "torch" not in sys.modules:
        os.environ.update({f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL")})


def batch_seconds(device: "torch.device") -> float:
    """Of audio in one batch. On the CPU a larger one only falls out of the cache."""
    import torch

    if device.type == "cpu":
        return CPU_BATCH_SECONDS
    free, _ = torch.cuda.mem_get_info(device.index or 0)
    return float(min(max(free / _CUDA_BYTES_PER_SECOND, CPU_BATCH_SECONDS), CUDA_BATCH_SECONDS))


def split_on_overflow(
    work: Callable[[Sequence[_Item]], _Output], items: Sequence[_Item]
) -> list[tuple[Sequence[_Item], _Output]]:
    """Each part of `items` with its output: one part, unless the device cannot hold that much."""
    try:
        return [(items, work(items))]
    except RuntimeError as error:
        if len(items) < 2 or not any(sign in str(error) for sign in _OVERFLOWS):
            raise
    half = len(items) // 2
    return split_on_overflow(work, items[:half]) + split_on_overflow(work, items[half:])


def _use_fast_kernels_on_amd() -> None:
    # The MKL inside torch 1.13 runs three times slower on AMD processors unless told of AVX2.
    processor = Path("/proc/cpuinfo")
    if processor.exists():
        with processor.open() as file:
            description = file.read(4096)
        if "AuthenticAMD" in description and " avx2 " in description:
            os.environ.setdefault("MKL_DEBUG_CPU_TYPE", "5")
