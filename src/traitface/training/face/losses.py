"""The face network's training objective."""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, normalize, smooth_l1_loss

from traitface.training.face.batches import Batch
from traitface.training.face.config import FaceNetworkConfig
from traitface.training.face.network import FaceNetwork, FaceOutputs

_CLOSEST_STRANGERS = 4


class DistillationObjective(nn.Module):
    """The network, with linear maps into the teacher's space that only training needs."""

    def __init__(self, config: FaceNetworkConfig, attribute_count: int, teacher_dimension: int) -> None:
        super().__init__()
        self.config, self.dimensions = config, [region.dimension for region in config.regions]
        self.network = FaceNetwork(config, attribute_count)
        self.face_projection = nn.Linear(config.face_dimension, teacher_dimension, bias=False)
        self.regions_projection = nn.Linear(sum(self.dimensions), teacher_dimension, bias=False)
        self.single_projections = nn.ModuleList(
            nn.Linear(dimension, teacher_dimension, bias=False) for dimension in self.dimensions
        )

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """Return the loss under "total", and its unweighted terms."""
        config, device_type = self.config, batch.cells.device.type
        with torch.autocast("cuda", torch.bfloat16, enabled=device_type == "cuda"):
            outputs: FaceOutputs = self.network(batch.cells)
        regions = normalize(outputs.regions)
        face_estimate = normalize(self.face_projection(outputs.face))
        regions_estimate = normalize(self.regions_projection(regions))
        single_cosines = torch.stack(
            [
                (normalize(projection(normalize(embedding))) * batch.targets).sum(1)
                for projection, embedding in zip(
                    self.single_projections, torch.split(outputs.regions, self.dimensions, 1), strict=True
                )
            ],
            1,
        )

        attribute_errors = smooth_l1_loss(outputs.attributes, batch.attributes, reduction="none")
        terms = {
            "face": 1 - (face_estimate * batch.targets).sum(1).mean(),
            "regions": 1 - (regions_estimate * batch.targets).sum(1).mean(),
            "single_region": 1 - single_cosines.mean(),
            "gate": (outputs.gates - single_cosines.detach().clamp(min=0)).square().mean(),
            "attribute": _average(attribute_errors, batch.attribute_weights),
        }
        target_scores = batch.targets @ batch.targets.T
        region_scores, face_scores = regions @ regions.T, outputs.face @ outputs.face.T
        scores = config.region_fraction * region_scores + (1 - config.region_fraction) * face_scores
        errors = [(part - target_scores).square().mean() for part in (scores, region_scores, face_scores)]
        mated_count = int(config.batch_size * config.mated_fraction)
        terms |= {
            "similarity": torch.stack(errors).sum(),
            "false_match": compute_false_match_loss(scores, batch, config),
            "mated": (target_scores - scores).diagonal(mated_count)[:mated_count].relu().mean(),
        }
        estimate = normalize(face_estimate + regions_estimate).detach()
        return sum_terms(terms | compute_quality_terms(outputs, estimate, scores.detach(), batch), config)


def compute_false_match_loss(scores: Tensor, batch: Batch, config: FaceNetworkConfig) -> Tensor:
    """Penalize the `scores` of strangers, shape (N, N), that exceed their targets' by more than a margin."""
    excess = (scores - (batch.targets @ batch.targets.T).clamp(min=0) - config.false_match_margin).relu()
    return (excess * (batch.identities != batch.identities[:, None])).square().sum(1).mean()


def compute_quality_terms(
    outputs: FaceOutputs, estimate: Tensor, scores: Tensor, batch: Batch
) -> dict[str, Tensor]:
    """Return the losses of the visibility and quality outputs.

    Args:
        outputs: The network's outputs.
        estimate: Its embeddings in the space of the targets, of unit length.
        scores: Its scores for all pairs of the batch, shape (N, N).
        batch: The targets.
    """
    is_stranger = batch.identities != batch.identities[:, None]
    crowding = (scores * is_stranger).topk(_CLOSEST_STRANGERS).values.mean(1)
    fidelity, recognizability, typicality, corruption = outputs.quality.unbind(1)
    recognizability_errors = (recognizability - (estimate * batch.centroids).sum(1)).square()
    visibility_errors = binary_cross_entropy_with_logits(
        outputs.visibility, batch.visibility, reduction="none"
    )
    return {
        "visibility": _average(visibility_errors.mean(1), batch.visibility_weights),
        "quality": (fidelity - (estimate * batch.targets).sum(1)).square().mean()
        + _average(recognizability_errors, batch.centroid_weights)
        + (typicality - crowding).square().mean()
        + 0.03 * binary_cross_entropy_with_logits(corruption, batch.is_corrupted),
    }


def sum_terms(terms: dict[str, Tensor], config: FaceNetworkConfig) -> dict[str, Tensor]:
    """Return the weighted sum under "total", and the unweighted terms."""
    weights = {
        "single_region": config.single_region_weight,
        "similarity": config.similarity_weight,
        "false_match": config.false_match_weight,
        "mated": config.mated_weight,
        "attribute": config.attribute_weight,
        "visibility": config.visibility_weight,
        "quality": config.quality_weight,
    }
    total = torch.stack([weights.get(name, 1) * term for name, term in terms.items()]).sum()
    return {"total": total, **{name: term.detach() for name, term in terms.items()}}


def _average(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / (weights.sum() + 1)
