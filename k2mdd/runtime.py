"""Checks and settings of the torch and k2 underneath. Importing this imports neither."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from k2mdd.errors import InputError

if TYPE_CHECKING:
    import torch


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
    return device


def _use_fast_kernels_on_amd() -> None:
    # The MKL inside torch 1.13 runs three times slower on AMD processors unless told of AVX2.
    processor = Path("/proc/cpuinfo")
    if processor.exists():
        with processor.open() as file:
            description = file.read(4096)
        if "AuthenticAMD" in description and " avx2 " in description:
            os.environ.setdefault("MKL_DEBUG_CPU_TYPE", "5")
