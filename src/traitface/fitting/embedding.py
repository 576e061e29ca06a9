"""Linear attribute and simile classifiers on the embeddings of a user's face network."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from sklearn.linear_model import Ridge

from traitface.alignment.crops import AlignedFace
from traitface.datasets.labels import AttributeLabel, AttributeLabelSet
from traitface.fitting.attributes import AttributeTrainingReport, evaluate_attribute
from traitface.fitting.classifiers import fit_logistic
from traitface.fitting.splits import AttributeSplit, get_positive_mask, make_attribute_splits
from traitface.traits.neural import Embedder, EmbeddingScorer
from traitface.traits.types import Trait, make_simile_trait
from traitface.utils.arrays import FloatArray
from traitface.utils.parallel import map_in_threads
from traitface.utils.progress import track_progress


def fit_embedding_attributes(
    embedder: Embedder, label_sets: Sequence[AttributeLabelSet], faces: Mapping[Path, AlignedFace]
) -> tuple[EmbeddingScorer, list[AttributeTrainingReport]]:
    """Fit a logistic regression for each label set. The arguments are as for `fit_attributes`."""
    splits = make_attribute_splits(label_sets, faces)
    embeddings = dict(zip(faces, compute_embeddings(embedder, list(faces.values())), strict=True))

    def get_inputs(samples: Sequence[AttributeLabel]) -> FloatArray:
        return np.array([embeddings[sample.image_path] for sample in samples])

    def fit_attribute(
        labels: AttributeLabelSet, split: AttributeSplit
    ) -> tuple[FloatArray, Trait, AttributeTrainingReport]:
        classifier = fit_logistic(get_inputs(split.train), get_positive_mask(split.train), 10)
        return np.append(classifier.coef_[0], classifier.intercept_) / 2, *evaluate_attribute(
            labels,
            "face",
            len(split.train) // 2,
            split,
            lambda samples: np.tanh(classifier.decision_function(get_inputs(samples)) / 2),
            ["the network's embedding"],
        )

    coefficients, traits, reports = zip(*map(fit_attribute, label_sets, splits, strict=True), strict=True)
    matrix = np.array(coefficients, np.float32).T
    return EmbeddingScorer(traits, embedder, matrix[:-1], matrix[-1]), list(reports)


def fit_embedding_similes(
    embedder: Embedder,
    reference_faces: Mapping[str, Sequence[AlignedFace]],
    background_faces: Sequence[Sequence[AlignedFace]],
) -> EmbeddingScorer:
    """Fit whole-face similes by ridge regression. The arguments are as for `fit_similes`."""
    identities = [*reference_faces.values(), *background_faces]
    embeddings = compute_embeddings(embedder, [face for faces in identities for face in faces])
    identity_ids = np.repeat(np.arange(len(identities)), [len(faces) for faces in identities])
    targets = identity_ids[:, None] == np.arange(len(reference_faces))
    ridge = Ridge(alpha=len(embeddings) / embeddings.shape[1] * 3).fit(embeddings, targets)
    weights = np.atleast_2d(ridge.coef_).T
    # A simile describes people other than its reference person, so it is standardized on the negatives.
    decisions = embeddings @ weights
    scale = 0.2 / (decisions.std(axis=0, where=~targets) + 1e-9)
    bias = -decisions.mean(axis=0, where=~targets) * scale
    traits = tuple(make_simile_trait(name, "face") for name in reference_faces)
    return EmbeddingScorer(traits, embedder, (weights * scale).astype(np.float32), bias.astype(np.float32))


def compute_embeddings(embedder: Embedder, faces: Sequence[AlignedFace]) -> FloatArray:
    """Return L2-normalized embeddings of shape (N, D)."""
    embeddings = map_in_threads(embedder.embed, faces)
    return np.stack(list(track_progress(embeddings, "Computing embeddings", len(faces))))
