"""Searching an index by description and by similarity to a probe face."""

import os
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from traitface.detection.types import Box
from traitface.errors import PhotoError, SettingError
from traitface.imaging.io import DecodedImage, read_image
from traitface.model.comparison import compute_score_scale
from traitface.model.model import Model
from traitface.model.serialization import load_detector, resolve_model
from traitface.model.subjects import Subject, SubjectSource, load_subject
from traitface.search.files import FileRecord, FileSignature, FileStatus, get_file_status
from traitface.search.gallery import Gallery
from traitface.search.model_copy import load_index_model
from traitface.search.prefilter import Prefilter, create_prefilter
from traitface.search.query import QueryTerm, list_query_words, parse_query
from traitface.search.storage import IndexManifest
from traitface.traits.simile_codec import SimileCodec
from traitface.traits.types import TraitVector
from traitface.utils.arrays import BoolArray, FloatArray, IntArray
from traitface.verification.calibration import (
    CALIBRATED_FALSE_MATCH_RATES,
    DEFAULT_FALSE_MATCH_RATE,
    VERDICTS,
    Verdict,
    compute_posterior_probability,
)
from traitface.verification.quality_flags import QUALITY_FLAG_DESCRIPTIONS, UNUSABLE

type Probe = SubjectSource | TraitVector

DEFAULT_HIT_COUNT = 20

_TARGET_FALSE_MATCHES = 0.05  # in one search
_PREFILTER_MARGIN = 50  # further candidates to score exactly, since the prefilter approximates
_BATCH_SIZE = 512
_DECODING_CHUNK_SIZE = 16_384


@dataclass(frozen=True)
class Hit:
    """One face that a search returned. `log10_lr`, `probability` and `verdict` are None without a probe.

    Attributes:
        path: The photograph's path when it was last indexed.
        number: The face's number in the photograph, from the left, from 1.
        box: The face's bounding box, in pixels.
        score: The verifier's score, or without a probe, the fit to the query from 0 to 1.
        weaknesses: The face's quality flags.
        log10_lr: The log10 likelihood ratio of the comparison with the probe.
        probability: The posterior probability that this face, of all those searched, is the probe's person.
        verdict: The decision on the comparison with the probe. It is "inconclusive" for a changed file.
        content_hash: The hash of the indexed file, or None in a format 1 index.
        status: Whether the file at `path` is now the indexed one ("current"), "changed" or "missing".
        fits_query: False if the face is on the wrong side of 0 for a term of the query, or is unusable.
        page: The page that shows the face, from 1, or None in a single-page file.
    """

    path: Path
    number: int
    box: Box
    score: float
    weaknesses: tuple[str, ...]
    log10_lr: float | None = None
    probability: float | None = None
    verdict: Verdict | None = None
    content_hash: str | None = None
    status: FileStatus = "current"
    fits_query: bool = True
    page: int | None = None
    _record: FileRecord | None = field(default=None, repr=False, compare=False)

    def check_file(self) -> None:
        """Raise `PhotoError` if the file at `path` is, at this moment, not the indexed one."""
        if self._record and (status := get_file_status(self.path, self._record)) != "current":
            raise PhotoError(f"{status} since indexing", source=str(self.path))

    def read_image(self) -> DecodedImage:
        """Decode the page that `box` refers to. Raises `PhotoError` if the file is changed or unreadable."""
        self.check_file()
        return read_image(self.path).get_page(self.page)


class Index:
    """An index in memory, as `open_index` returns it. It is thread-safe, and `len` gives its face count."""

    def __init__(
        self, path: Path, model: Model | None = None, detector: str | os.PathLike[str] | None = None
    ) -> None:
        self.path, self.manifest = path, IndexManifest.read(path)
        if model:
            self.manifest.check_model(model, path)
        self._given_model, self._detector = model, detector
        self.gallery = Gallery(path, self.manifest)

    def __len__(self) -> int:
        return len(self.gallery)

    @cached_property
    def model(self) -> Model:
        """The model that made the index, loaded on first use."""
        model = self._given_model or load_index_model(self.path)
        self.manifest.check_model(model, self.path)
        return replace(model, detector=load_detector(self._detector)) if self._detector else model

    def list_query_words(self) -> list[str]:
        """Return the words and phrases that a query can use, sorted, without similes and quality traits."""
        return list_query_words(self.manifest.attributes, self.manifest.misnamed_attributes)

    def search(
        self,
        query: str = "",
        *,
        like: Probe | Sequence[Probe] | None = None,
        face: int | Sequence[int | None] | None = None,
        top: int | None = DEFAULT_HIT_COUNT,
        offset: int = 0,
        matches: bool = False,
        prior: float = 0.5,
    ) -> list[Hit]:
        """Rank the indexed faces by their fit to a query, or by similarity to a probe face.

        Args:
            query: A description, such as "smiling woman with glasses". With `like`, it filters the faces.
            like: The probe: a photograph, a template or a description's `traits`. With a list of them,
                each face is ranked by its highest score.
            face: Which face of the photograph is the probe, from the left, from 1. With a list of
                photographs, a list of the same length.
            top: The maximum number of hits, or None for no limit.
            offset: The number of leading hits to skip, for paging.
            matches: Return only faces that fit the query and, with `like`, have the verdict "same".
            prior: The probability that the person is in the index at all.

        Returns:
            The hits, in descending order of score.

        Raises:
            SettingError: The query cannot be parsed, or an argument is out of range.
            PhotoError: A probe cannot be read, or its face is unusable.
        """
        manifest = self.manifest
        terms = parse_query(query, [*manifest.attributes, *manifest.similes], manifest.misnamed_attributes)
        sources, face_numbers = _to_list(like), _to_list(face)
        if top is not None and top < 1:
            raise SettingError(f"top must be 1 or more, got {top}")
        if offset < 0:
            raise SettingError(f"offset must be 0 or more, got {offset}")
        if not sources and not terms:
            raise SettingError("give a query, a photograph to look like, or both")
        if face_numbers and len(face_numbers) != len(sources):
            raise SettingError(
                f"give one face number for each photograph to look like, got {len(face_numbers)} for "
                f"{len(sources)}"
            )
        compute_posterior_probability(0, prior)  # validates `prior` before the search
        stop = len(self) if top is None else min(offset + top, len(self))
        fit_scores, fit_mask = self._score_query(terms)
        if not sources:
            rows = np.flatnonzero(fit_mask) if matches else np.arange(len(self))
            rows = rows[_select_top_indices(fit_scores[rows], stop)][offset:]
            return list(self._iter_hits(rows, fit_scores[rows], fit_mask))
        subjects = [
            self._load_probe(source, number)
            for source, number in zip(sources, face_numbers or [None] * len(sources), strict=True)
        ]
        return self._search_by_similarity(subjects, fit_mask, slice(offset, stop), matches, prior)

    def _score_query(self, terms: Sequence[QueryTerm]) -> tuple[FloatArray, BoolArray]:
        """Return each face's fit from 0 to 1, and whether it satisfies every term."""
        fit_mask = self.gallery.usable_mask.copy()
        fit_scores = fit_mask.astype(np.float32)
        for trait, is_positive in terms:
            scores = self._get_trait_scores(trait) * (1 if is_positive else -1)
            fit_scores *= (1 + scores) / 2
            fit_mask &= scores > 0
        return fit_scores, fit_mask

    def _get_trait_scores(self, trait: str) -> FloatArray:
        if trait in self.manifest.attributes:
            return self.gallery.attributes[:, self.manifest.attributes.index(trait)]
        # An index without a copy of its model is of format 1, whose codes need no model to decode.
        codec = (
            self.model.simile_codec
            if self.manifest.model_directory
            else SimileCodec(len(self.manifest.similes))
        )
        columns = [self.manifest.similes.index(trait)]
        return self.gallery.map_simile_codes(
            lambda codes: codec.decode(codes, columns)[:, 0], _DECODING_CHUNK_SIZE
        )

    def _load_probe(self, source: Probe, face_number: int | None) -> Subject:
        name = os.fspath(source) if isinstance(source, str | os.PathLike) else "the face to look like"
        subject = (
            Subject([source])
            if isinstance(source, TraitVector)
            else load_subject(self.model, source, face_number, "face", name)
        )
        self.model.build_input_matrix(subject.vectors, ())  # raises for another model's vector
        if UNUSABLE in self.model.get_quality_flags(subject.vectors[0]):
            raise PhotoError(f"the face {QUALITY_FLAG_DESCRIPTIONS[UNUSABLE]}", source=name)
        return subject

    def _search_by_similarity(
        self, subjects: list[Subject], fit_mask: BoolArray, page: slice, matches: bool, prior: float
    ) -> list[Hit]:
        probes = [self.gallery.zero_unstored_traits(subject.vectors[0], self.model) for subject in subjects]
        score_scales = np.array([compute_score_scale(subject) for subject in subjects])
        rows = np.flatnonzero(fit_mask)
        if not len(rows):
            return []
        estimates = self._estimate_scores(probes, rows)
        rows = rows[_select_top_indices(estimates, len(rows) if matches else page.stop + _PREFILTER_MARGIN)]
        batches = []
        for start in range(0, len(rows), _BATCH_SIZE):
            batches.append(self._compare_rows(probes, score_scales, rows[start : start + _BATCH_SIZE]))
            if matches and batches[-1][2].max() <= 0:  # no later row has a likelihood ratio above 1
                break
        scores, verdicts, log10_lrs = (np.concatenate(columns) for columns in zip(*batches, strict=True))
        ranking = np.lexsort((rows[: len(scores)], -scores))
        ranking = ranking[verdicts[ranking] == VERDICTS.index("same")] if matches else ranking[page]
        face_prior = prior / (len(self) * len(probes))
        hits = (
            replace(
                hit,
                log10_lr=float(log10_lrs[index]),
                probability=compute_posterior_probability(float(log10_lrs[index]), face_prior),
                verdict="inconclusive" if hit.status == "changed" else VERDICTS[int(verdicts[index])],
            )
            for hit, index in zip(
                self._iter_hits(rows[ranking], scores[ranking], fit_mask), ranking, strict=True
            )
        )
        if matches:
            return list(islice((hit for hit in hits if hit.verdict == "same"), page.start, page.stop))
        return list(hits)

    def _estimate_scores(self, probes: list[TraitVector], rows: IntArray) -> FloatArray:
        """Return each row's highest score, from the prefilter if the model has one."""
        if self._prefilter:
            return np.max([self._prefilter.compute_scores(probe)[rows] for probe in probes], axis=0)
        batches = np.array_split(rows, len(rows) // _BATCH_SIZE + 1)
        vectors = (self.gallery.get_trait_vectors(batch, self.model) for batch in batches)
        return np.concatenate([self.model.score_all(probes, batch).max(axis=0) for batch in vectors])

    def _compare_rows(
        self, probes: list[TraitVector], score_scales: FloatArray, rows: IntArray
    ) -> tuple[FloatArray, IntArray, FloatArray]:
        """Return each row's score, index into `VERDICTS` and log10 likelihood ratio for its best probe."""
        vectors = self.gallery.get_trait_vectors(rows, self.model)
        probe_scores = self.model.score_all(probes, vectors)
        scores = probe_scores.max(axis=0)
        pairs = np.column_stack([probe_scores.argmax(axis=0), len(probes) + np.arange(len(rows))])
        conditions = self.model.get_pair_conditions([*probes, *vectors], pairs)
        false_match_rate = min(_TARGET_FALSE_MATCHES / (len(self) * len(probes)), DEFAULT_FALSE_MATCH_RATE)
        false_match_rate = max(false_match_rate, CALIBRATED_FALSE_MATCH_RATES[0])
        calibration = self.model.require_verifier()[1]
        return scores, *calibration.decide_batch(
            scores * score_scales[pairs[:, 0]], conditions, false_match_rate
        )

    @cached_property
    def _prefilter(self) -> Prefilter | None:
        return create_prefilter(self.gallery, self.model)

    def _iter_hits(self, rows: IntArray, scores: FloatArray, fit_mask: BoolArray) -> Iterator[Hit]:
        for details, score, fits_query in zip(
            self.gallery.get_details(rows), scores.tolist(), fit_mask[rows].tolist(), strict=True
        ):
            path = Path(self.manifest.root_directory, details["path"])
            record = FileRecord(FileSignature(*details["file_signature"]), details["content_hash"])
            yield Hit(
                path,
                details["number"],
                Box(*details["box"]),
                score,
                tuple(details["weaknesses"]),
                content_hash=record.content_hash,
                status=get_file_status(path, record),
                fits_query=fits_query,
                page=details["page"],
                _record=record,
            )


class ReloadingIndex:
    """An index that is reopened after each finished update, for a long-running server."""

    def __init__(self, path: Path, model: Model) -> None:
        self._index, self._lock = Index(path, model), threading.Lock()

    def get_current(self) -> Index:
        """Return the index as the last finished run left it, with its new model after a migration."""
        with self._lock:
            index, manifest = self._index, IndexManifest.read(self._index.path)
            if (manifest.revision, manifest.shard_sizes) != (
                index.manifest.revision,
                index.manifest.shard_sizes,
            ):
                model = index.model
                if manifest.fingerprint != model.fingerprint:
                    model = replace(load_index_model(index.path), detector=model.detector)
                self._index = Index(index.path, model)
            return self._index


def open_index(
    path: str | os.PathLike[str],
    model: Model | str | os.PathLike[str] | None = None,
    detector: str | os.PathLike[str] | None = None,
) -> Index:
    """Read an index into memory.

    Args:
        path: The index directory.
        model: A model with the index's fingerprint, its name or its directory. By default, the index's own.
        detector: A YuNet file or a detector's directory, to find the faces of probe photographs.

    Raises:
        DataError: `path` is not a complete index.
        ModelError: `model` is not the model of the index.
    """
    return Index(Path(path), resolve_model(model) if model else None, detector)


def _to_list(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def _select_top_indices(scores: FloatArray, count: int) -> IntArray:
    """Return the indices of the highest scores, descending. Ties keep their order, for stable paging."""
    indices = np.arange(len(scores))
    if 0 < count < len(scores):
        indices = np.flatnonzero(scores >= np.partition(scores, -count)[-count])
    return indices[np.argsort(-scores[indices], kind="stable")[:count]]
