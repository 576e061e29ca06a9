"""Groups of held-out pairs: the populations and kinds of damage within which the error rates must hold."""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from traitface.training.recipes.default.held_out import DAMAGED, HeldOutFaces
from traitface.traits.catalog import ATTRIBUTE_CATALOG
from traitface.utils.arrays import BoolArray, IntArray, l2_normalize

_MAX_NON_MATED_PAIRS, _MAX_MATED_PAIRS = 150_000, 20_000
_TURNED_YAW = 45
_MISLABELED_SHORTFALL, _MIN_CLEAR_RECOGNIZABILITY = 0.4, 0.5
_MIN_DUPLICATE_COSINE, _MIN_OTHER_COSINE = 0.8, 0.55


class PairGroups:
    """Builds pairs, as indices into the held-out samples of shape (N, 2), among the samples in `mask`."""

    def __init__(self, held_out: HeldOutFaces, mask: BoolArray) -> None:
        self._held_out, self._random = held_out, np.random.default_rng(0)
        self._faces = l2_normalize(held_out.outputs.embeddings[-1])
        self._names = held_out.get_column("identity")
        self._identities = np.unique(self._names, return_inverse=True)[1]
        self._images = np.unique([str(sample.path) for sample in held_out.samples], return_inverse=True)[1]
        self._dataset, self._group, self._subgroup = map(
            held_out.get_column, ("dataset", "group", "subgroup")
        )
        families = np.where(self._dataset == "fiw", np.strings.partition(self._names, "/")[0], self._names)
        self._families = np.unique(families, return_inverse=True)[1]
        self._mask = mask & ~self._find_mislabeled_images()

    def are_mated(self, pairs: IntArray) -> BoolArray:
        is_mated: BoolArray = self._identities[pairs[:, 0]] == self._identities[pairs[:, 1]]
        return is_mated

    def generate_groups(self) -> Iterator[tuple[str, IntArray]]:
        """Yield each group's name and its mated and non-mated pairs. Relatives are never non-mated pairs."""
        dataset, group, subgroup = self._dataset, self._group, self._subgroup
        is_turned = np.array(
            [abs(sample.face.metadata.pose.yaw) > _TURNED_YAW for sample in self._held_out.samples]
        )
        ages = [list(ATTRIBUTE_CATALOG).index(name) for name in ("Baby", "Child")]
        is_child = self._held_out.outputs.attribute_logits[:, ages].max(axis=1) > 0.3
        celeba, vggface2, rof, fiw = (dataset == name for name in ("celeba", "vggface2", "rof", "fiw"))
        selections = {
            "celeba": (celeba, celeba),
            "vggface2": (vggface2, vggface2),
            "turned against any": (vggface2 & is_turned, vggface2),
            "both turned": ((vggface2 | celeba) & is_turned,) * 2,
            "real masks": (rof & (group == "masked"), rof),
            "real sunglasses": (rof & (group == "sunglasses"), rof),
            "families": (fiw, fiw),
            "children": (fiw & is_child,) * 2,
            "child against older": (fiw & is_child, fiw & ~is_child),
        }
        for name in ("fairface", "utkface"):
            for column, label in ((group, "group"), (subgroup, "age")):
                for value in np.unique(column[dataset == name]):
                    selections[f"{name} {label} {value}"] = ((dataset == name) & (column == value),) * 2
        toddlers = (dataset == "utkface") & (subgroup == "0-3")
        for value in np.unique(group[toddlers]):
            selections[f"toddlers {value}"] = (toddlers & (group == value),) * 2
        for name, (first, second) in selections.items():
            yield name, self.sample_pairs(first, second)
        for kind in np.unique(group[dataset == DAMAGED]):
            damaged = (dataset == DAMAGED) & (group == kind)
            variants = (damaged & (subgroup == variant) for variant in np.unique(subgroup[damaged]))
            yield f"both {kind}", np.vstack([self.sample_pairs(variant, variant) for variant in variants])
            yield f"one {kind}", self.sample_pairs(damaged, celeba | vggface2, _MAX_NON_MATED_PAIRS // 10)

    def sample_pairs(
        self, first: BoolArray, second: BoolArray, max_non_mated: int = _MAX_NON_MATED_PAIRS
    ) -> IntArray:
        a, b = (np.flatnonzero(side & self._mask) for side in (first, second))
        is_distinct = (self._images[a, None] != self._images[b]) & ~(
            second[a, None] & first[b] & (a[:, None] > b)
        )
        mated = is_distinct & (self._identities[a, None] == self._identities[b])
        non_mated = is_distinct & (self._families[a, None] != self._families[b])
        return self._drop_duplicates(
            np.vstack([self._draw(a, b, mated, _MAX_MATED_PAIRS), self._draw(a, b, non_mated, max_non_mated)])
        )

    def sample_relatives(self, relationships_path: Path) -> IntArray:
        """Return the mated pairs of Families in the Wild, and pairs of its parents, children and siblings."""
        with relationships_path.open(newline="") as file:
            related: Sequence[list[str]] = list(csv.reader(file))
        rows = np.flatnonzero((self._dataset == "fiw") & self._mask)
        names, codes = np.unique(self._names[rows], return_inverse=True)
        index = {name: code for code, name in enumerate(names.tolist())}
        is_related = np.eye(len(names), dtype=bool)
        for a, b in related:
            if a in index and b in index:
                is_related[index[a], index[b]] = is_related[index[b], index[a]] = True
        allowed = np.triu(is_related[codes[:, None], codes], 1)
        return self._drop_duplicates(self._draw(rows, rows, allowed, _MAX_NON_MATED_PAIRS))

    def _draw(self, a: IntArray, b: IntArray, allowed: BoolArray, max_count: int) -> IntArray:
        positions = np.flatnonzero(allowed)
        rows, columns = np.divmod(
            self._random.choice(positions, min(max_count, len(positions)), replace=False), max(len(b), 1)
        )
        return np.column_stack([a[rows], b[columns]])

    def _drop_duplicates(self, pairs: IntArray) -> IntArray:
        """Drop undamaged non-mated pairs that are copies of one photograph, which these data sets hold."""
        faces = self._faces
        is_copy = np.vecdot(faces[pairs[:, 0]], faces[pairs[:, 1]]) > _MIN_DUPLICATE_COSINE
        kept: IntArray = pairs[~is_copy | self.are_mated(pairs) | (self._dataset[pairs[:, 0]] == DAMAGED)]
        return kept

    def _find_mislabeled_images(self) -> BoolArray:
        """Flag clear faces that match their person far less than predicted. Hard faces are never flagged."""
        outputs, is_original = self._held_out.outputs, self._dataset != DAMAGED
        faces = self._faces * is_original[:, None]
        sums = np.zeros((self._identities.max() + 1, faces.shape[1]), np.float32)
        np.add.at(sums, self._identities, faces)
        has_others = np.bincount(self._identities, is_original)[self._identities] > 1
        own_cosines = np.vecdot(l2_normalize(sums[self._identities] - faces), faces)
        is_outlier = own_cosines < outputs.conditions[:, 0] - _MISLABELED_SHORTFALL
        # In ROF, a search engine chose the photographs, and it put some of one person under another's name.
        rows = np.flatnonzero(self._dataset == "rof")
        people = np.unique(self._identities[rows])
        cosines = faces[rows] @ l2_normalize(sums[people]).T * (self._identities[rows, None] != people)
        is_outlier[rows] |= cosines.max(axis=1, initial=0) > np.maximum(own_cosines[rows], _MIN_OTHER_COSINE)
        is_mislabeled = (
            is_original & has_others & is_outlier & (outputs.conditions[:, 0] > _MIN_CLEAR_RECOGNIZABILITY)
        )
        return np.isin(self._images, self._images[is_mislabeled])
