"""The packed faces on the training device, with their distillation targets."""

import io
import os
from collections.abc import Callable
from enum import IntEnum
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.functional import normalize
from torch.utils.data import DataLoader, Dataset

from traitface.training.face.images import CROP_SHAPE

TEACHER_BATCH_SIZE = 512

_SHARED_ARRAYS = ("is_stable_attribute", "profile_grids")  # all others have a row for each face
_SAME_PERSON_COSINE = 0.5
_SAME_PHOTOGRAPH_COSINE = 0.65
_MIN_CONSISTENT_COSINE = 0.3
_MAX_OVERLAP_FRACTION = 0.2
_CENTROID_WEIGHT = 1.3


class Role(IntEnum):
    """What a packed face is for. Training faces that resemble a face of any other role are dropped."""

    TRAINING = 0
    TEST = 1  # only to find test people among the training faces
    UNIDENTIFIED = 2  # held out, from a data set without identities
    CELEBA = 3
    VGGFACE2 = 4
    OCCLUDED = 5
    FAMILIES = 6


class Occluder(IntEnum):
    UNKNOWN = -1
    NONE = 0
    MASK = 1
    SUNGLASSES = 2


class _WebpImages(Dataset[Tensor]):
    def __init__(self, content: Tensor, sizes: Tensor, rows: Tensor) -> None:
        ends = sizes.cumsum(0)
        self._content, self._ranges = content.numpy(), torch.stack([ends - sizes, ends], 1)[rows].tolist()

    def __len__(self) -> int:
        return len(self._ranges)

    def __getitem__(self, index: int) -> Tensor:
        content = self._content[slice(*self._ranges[index])]
        return torch.from_numpy(np.array(Image.open(io.BytesIO(content.tobytes())).convert("RGB")))


class FaceDataset:
    """The arrays that `pack_faces` wrote, and what the teacher says of each face.

    Attributes:
        columns: The packed arrays by name.
        teacher_mean: Mean teacher embedding of the training faces, which is subtracted from every one.
        embeddings: Centered teacher embeddings, averaged over the mirror image, shape (N, D).
        lengths: Their lengths before they were normalized and centered, shape (N,).
        centroids: Direction of the same person's other photographs, or zeros, shape (N, D).
        targets: `embeddings` moved toward `centroids`, which removes some of the teacher's noise.
        is_usable: Whether a face is for training and shows no held-out or test person, shape (N,).
        is_identified: Whether a face resembles other photographs with its identity label, shape (N,).
    """

    def __init__(
        self, path: Path, embed: Callable[[Tensor], Tensor], device: torch.device, rows: Tensor | None = None
    ) -> None:
        """Load the faces `rows`, or all, and label them with the teacher `embed`."""
        columns = load_file(path)
        rows = torch.arange(len(columns["role"])) if rows is None else rows
        encoded = _WebpImages(columns.pop("image_bytes"), columns.pop("image_sizes"), rows)
        self._images = torch.empty(len(encoded), *CROP_SHAPE, 3, dtype=torch.uint8, device=device)
        worker_count = min(len(encoded) // 20_000, max(0, (os.cpu_count() or 1) - 2))
        for index, chunk in enumerate(DataLoader(encoded, 128, num_workers=worker_count)):
            self._images[128 * index : 128 * index + len(chunk)] = chunk
        self.columns = {
            name: (column if name in _SHARED_ARRAYS else column[rows]).to(device)
            for name, column in columns.items()
        }
        self.identities, roles = (
            torch.unique(self.columns["identity"], return_inverse=True)[1],
            self.columns["role"],
        )

        # Full batches only, because a compiled teacher is specialized to one shape.
        padded_count = -(-len(encoded) // TEACHER_BATCH_SIZE) * TEACHER_BATCH_SIZE
        batches = torch.split(torch.arange(padded_count, device=device) % len(encoded), TEACHER_BATCH_SIZE)
        sums = [embed(images) + embed(images.flip(3)) for images in map(self.get_images, batches)]
        means = torch.cat(sums)[: len(encoded)] / 2
        embeddings, self.lengths = normalize(means), means.norm(dim=1)
        self.teacher_mean = embeddings[roles == Role.TRAINING].mean(0)
        self.embeddings = normalize(embeddings - self.teacher_mean)

        counts = torch.bincount(self.identities)[self.identities]
        overlaps = self._find_overlap(roles)
        overlap_fraction = self._sum_by_identity(overlaps.float()) / counts
        self.is_usable = (roles == Role.TRAINING) & ~overlaps & (overlap_fraction < _MAX_OVERLAP_FRACTION)
        others = self._sum_by_identity(self.embeddings) - self.embeddings
        cosines = (normalize(others) * self.embeddings).sum(1)
        self.is_identified = (counts > 1) & (cosines > _MIN_CONSISTENT_COSINE)
        others = others * self.is_identified[:, None]
        self.centroids = normalize(others)
        self.targets = normalize(self.embeddings + _CENTROID_WEIGHT * others / counts[:, None])
        self.identity_sizes = counts

    def get_images(self, rows: Tensor) -> Tensor:
        """Return float crops of shape (len(rows), 3, 152, 128)."""
        return self._images[rows].permute(0, 3, 1, 2).contiguous().float()

    def _sum_by_identity(self, values: Tensor) -> Tensor:
        return torch.zeros_like(values).index_add_(0, self.identities, values)[self.identities]

    def _find_overlap(self, roles: Tensor) -> Tensor:
        """Infants all resemble each other, so unidentified held-out faces exclude only close copies."""
        is_held_out = roles != Role.TRAINING
        held_out = self.embeddings[is_held_out]
        thresholds = torch.where(
            roles[is_held_out] == Role.UNIDENTIFIED, _SAME_PHOTOGRAPH_COSINE, _SAME_PERSON_COSINE
        )
        return torch.cat(
            [(part @ held_out.T > thresholds).any(1) for part in torch.split(self.embeddings, 4096)]
        )
