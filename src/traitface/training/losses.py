"""Loss functions that several networks share."""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from traitface.utils.arrays import FloatArray


def compute_attribute_loss(logits: Tensor, weights: FloatArray) -> Tensor:
    """Return a weighted logistic loss. Each weight's sign is the label, and 0 means unlabeled."""
    signed_weights = torch.from_numpy(weights).to(logits.device)
    return (signed_weights.abs() * softplus(-2 * logits * signed_weights.sign())).mean()
