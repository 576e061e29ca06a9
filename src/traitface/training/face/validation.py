"""True-accept rates on the held-out people, for following a training run."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from traitface.training.face.augment import sample_cells
from traitface.training.face.config import FaceNetworkConfig
from traitface.training.face.dataset import FaceDataset, Occluder, Role
from traitface.training.face.network import FaceNetwork, build_sampling_grid

_FALSE_MATCH_RATE = 0.001
_MIN_TURNED_YAW = 45


@torch.no_grad()
def embed_held_out_faces(network: FaceNetwork, dataset: FaceDataset, config: FaceNetworkConfig) -> Tensor:
    """Return embeddings whose dot product is the score, for the faces with a role from `Role.CELEBA` on."""
    rows = (dataset.columns["role"] >= Role.CELEBA).nonzero()[:, 0]
    grid, parts = build_sampling_grid(config).to(rows.device), []
    network.eval()
    for batch in torch.split(rows, 256):
        outputs = network(sample_cells(dataset.get_images(batch), grid, torch.zeros_like(batch)))
        regions = normalize(outputs.regions) * config.region_fraction**0.5
        parts.append(torch.cat([regions, outputs.face * (1 - config.region_fraction) ** 0.5], 1))
    network.train()
    return torch.cat(parts)


def compute_accept_rates(embeddings: Tensor, dataset: FaceDataset) -> dict[str, float]:
    """Return the percentage of mated pairs that are accepted at 1 false match in 1,000, by subset."""
    is_held_out = dataset.columns["role"] >= Role.CELEBA
    role, identity, yaw, occluder = (
        dataset.columns[name][is_held_out] for name in ("role", "identity", "yaw", "occluder")
    )
    rates = {}
    for name, gallery_role, is_probe in (
        ("celeba", Role.CELEBA, True),
        ("vggface2", Role.VGGFACE2, True),
        ("turned", Role.VGGFACE2, yaw.abs() > _MIN_TURNED_YAW),
        ("masked", Role.OCCLUDED, occluder == Occluder.MASK),
        ("families", Role.FAMILIES, True),
    ):
        in_gallery = role == gallery_role
        probes, gallery = (in_gallery & is_probe).nonzero(), in_gallery.nonzero()[:, 0]
        scores = embeddings[probes[:, 0]] @ embeddings[gallery].T
        is_mated = identity[probes] == identity[gallery]
        mated, non_mated = scores[is_mated & (probes != gallery)], scores[~is_mated]
        if len(mated) and len(non_mated):
            threshold = non_mated.topk(int(len(non_mated) * _FALSE_MATCH_RATE) + 1).values[-1]
            rates[name] = round(100 * float((mated > threshold).float().mean()), 2)
    return rates
