import numpy as np

from traitface.training.pseudo_labels.voting import compute_pseudo_labels


def test_compute_pseudo_labels_labels_only_when_all_prompt_pairs_agree():
    embeddings = np.random.default_rng(0).normal(size=(2000, 8))
    labels, weak_labels = compute_pseudo_labels(embeddings, lambda texts: np.eye(8)[: len(texts)])[
        "Teeth Visible"
    ]
    votes = embeddings[:, 0:6:2] - embeddings[:, 1:6:2]
    assert (labels == 1).any() and (labels == -1).any() and (labels == 0).mean() > 0.5
    assert votes[labels == 1].min() > -0.5 and votes[labels == -1].max() < 0.5
    assert weak_labels[labels == 1].mean() > 0.95 and weak_labels[labels == -1].mean() < 0.05
    assert 0.2 < weak_labels[labels == 0].mean() < 0.8
