"""Muon (Jordan et al., 2024) for the hidden layers, which gets further than Adam in few steps."""

from collections.abc import Iterable
from typing import Any

import torch

from k2mdd.training.config import TrainConfig


class Muon(torch.optim.Optimizer):
    """Momentum with each update made orthogonal, and scaled to the size of Adam's."""

    def __init__(self, weights: Iterable[torch.Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(weights, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                momentum.mul_(0.9).add_(weight.grad)
                update = _orthogonal(weight.grad.add(momentum, alpha=0.9).flatten(1))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                size = 0.2 * max(update.shape) ** 0.5
                weight.sub_(update.view(weight.shape), alpha=group["lr"] * size)


def _orthogonal(matrix: torch.Tensor) -> torch.Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonal(matrix.T).T.contiguous()
    x = matrix / (matrix.norm() + 1e-7)
    for _ in range(4):  # Newton-Schulz steps
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


def create_optimisers(network: torch.nn.Module, config: TrainConfig) -> list[torch.optim.Optimizer]:
    hidden: list[torch.Tensor] = []
    rest: list[torch.Tensor] = []
    for name, weight in network.named_parameters():
        is_hidden = name.endswith("conv.weight") and weight[0].numel() > 32
        (hidden if is_hidden else rest).append(weight)
    lr, decay = config.learning_rate, config.weight_decay
    plain = torch.optim.AdamW(rest, lr, weight_decay=0.0)
    if not hidden:
        return [plain]
    kind = Muon if config.muon else torch.optim.AdamW
    return [kind(hidden, lr, weight_decay=decay), plain]
