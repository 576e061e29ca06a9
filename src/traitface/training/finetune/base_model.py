"""The model whose face network is fine-tuned. It also labels the undamaged faces."""

from itertools import batched

import numpy as np
import torch
from torch import Tensor

from traitface.alignment.crops import CONTEXT_CROP, CropSpec
from traitface.errors import ModelError
from traitface.model.model import Model
from traitface.training.face.augment import sample_cells
from traitface.traits.neural import NetworkScorer
from traitface.utils.parallel import map_in_threads
from traitface.verification.verifiers import CosineVerifier


def build_crop_grid(spec: CropSpec) -> Tensor:
    """Return the position (x, y) in the aligned crop of each pixel of `spec`, shape (height, width, 2)."""
    x = spec.left - CONTEXT_CROP.left + spec.pixel_size * (torch.arange(spec.width) + 0.5)
    y = spec.top - CONTEXT_CROP.top + spec.pixel_size * (torch.arange(spec.height) + 0.5)
    return torch.stack(torch.meshgrid(x, y, indexing="xy"), -1)


class BaseModel:
    """Runs the INT8 face network on a CPU, and turns its first logits into identity features.

    Attributes:
        grid: The positions of the network's input pixels, for `sample_cells`.
        feature_count: The number of identity logits. The attributes' logits follow them.
        attribute_indices: The trait index of each attribute logit.
    """

    def __init__(self, model: Model) -> None:
        scorer, verifier = model.scorers[0], model.verifier
        if not isinstance(scorer, NetworkScorer) or not isinstance(verifier, CosineVerifier):
            raise ModelError(f"{model.name}: expected a network scorer and a cosine verifier")
        self.scorer, (self.face_branch, self.context_branch) = scorer, scorer.branches
        self.grid = build_crop_grid(self.face_branch.crop_spec).view(-1, 4, 2)
        indices = self.face_branch.trait_indices
        kinds = np.array([scorer.traits[index].kind for index in indices])
        similes, self.attribute_indices = indices[kinds == "simile"], indices[kinds == "attribute"]
        self.feature_count = len(similes)
        inputs = [verifier.input_names.index(scorer.traits[index].name) for index in similes]
        self._bias = torch.tensor(scorer.bias[similes])
        self._center, self._scale = (
            torch.tensor(verifier.center[inputs]),
            torch.tensor(verifier.scale[inputs]),
        )

    def convert_to_pixels(self, cells: Tensor) -> Tensor:
        """Return uint8 crops of shape (N, H, W, 3), for the result of `sample_cells` with `grid`."""
        spec = self.face_branch.crop_spec
        return (cells * 64 + 128).round().clamp(0, 255).byte().reshape(-1, spec.height, spec.width, 3)

    def compute_logits(self, pixels: Tensor) -> Tensor:
        """Return the identity logits and then the attributes' logits."""
        crops = pixels.numpy()
        batches = (crops[list(rows)] for rows in batched(range(len(crops)), 16, strict=False))
        logits = np.vstack(list(map_in_threads(self.face_branch.network, batches)))
        return torch.tensor(logits[:, : self.feature_count + len(self.attribute_indices)])

    def compute_identity_features(self, logits: Tensor) -> Tensor:
        return ((logits[:, : self.feature_count] + self._bias).tanh() - self._center) * self._scale

    def embed(self, crops: Tensor) -> Tensor:
        """Return the identity features of aligned crops, which have a length near 1."""
        pixels = self.convert_to_pixels(sample_cells(crops, self.grid, torch.zeros(len(crops))))
        return self.compute_identity_features(self.compute_logits(pixels))
