"""The Muon optimizer (Jordan et al., 2024) for convolutions and linear layers."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)
_NEWTON_SCHULZ_STEPS = 5
_MOMENTUM = 0.95


class Muon(torch.optim.Optimizer):
    """Momentum whose update matrix is made nearly orthogonal.

    Unlike `torch.optim.Muon`, it takes channels-last convolution kernels, processes weights of equal
    shape in one batch, and avoids bfloat16 on a CPU, where emulating it is ten times slower.
    """

    def __init__(self, parameters: Iterable[Tensor], learning_rate: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": learning_rate, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            by_shape: dict[torch.Size, list[Tensor]] = defaultdict(list)
            for parameter in group["params"]:
                by_shape[_view_as_matrix(parameter).shape].append(parameter)
            for (rows, columns), parameters in by_shape.items():
                gradients = torch.stack([_view_as_matrix(parameter.grad) for parameter in parameters])  # type: ignore[arg-type]
                state = self.state[parameters[0]]
                if not state:
                    state["momentum"] = torch.zeros_like(gradients)
                momentum = state["momentum"].lerp_(gradients, 1 - _MOMENTUM)
                updates = _orthogonalize(gradients.lerp(momentum, _MOMENTUM))
                matrices = [_view_as_matrix(parameter.data) for parameter in parameters]
                torch._foreach_mul_(matrices, 1 - group["lr"] * group["weight_decay"])
                torch._foreach_add_(
                    matrices, list(updates), alpha=-group["lr"] * max(1, rows / columns) ** 0.5
                )


def _view_as_matrix(weight: Tensor) -> Tensor:
    return weight.permute(0, 2, 3, 1).flatten(1) if weight.ndim == 4 else weight


def _orthogonalize(matrices: Tensor) -> Tensor:
    is_tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if is_tall else matrices
    x = (x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)).to(torch.bfloat16 if x.is_cuda else torch.float32)
    a, b, c = _NEWTON_SCHULZ_COEFFICIENTS
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return (x.mT if is_tall else x).float().contiguous()
