"""The inference pipeline from images to a verdict, which every interface calls."""

import json
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import batched
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from traitface.alignment.crops import AlignedFace, align_face
from traitface.detection.hints import detect_face_in_box, make_face_from_landmarks
from traitface.detection.selection import FaceRule, detect_sorted_faces
from traitface.detection.types import Detector, FaceDetection
from traitface.errors import ModelError, SettingError
from traitface.imaging.io import ChannelOrder, DecodedImage, ImageSource, read_image
from traitface.model.codec import ModelSerializer
from traitface.model.comparison import compare_subjects
from traitface.model.description import Description, DescriptionBuilder
from traitface.model.enrollment import EnrollmentSource, enroll_photos
from traitface.model.subjects import Subject, SubjectSource, load_subject, make_subject
from traitface.model.template_codec import TemplateCodec
from traitface.traits.region_scorer import RegionScorer
from traitface.traits.simile_codec import EMBEDDING_STEPS, SimileCodec
from traitface.traits.types import (
    QUALITY_TRAITS,
    Scorer,
    Trait,
    TraitVector,
    get_visibility_trait_name,
    make_simile_trait,
)
from traitface.utils.arrays import FloatArray, Int8Array, IntArray
from traitface.utils.hashing import compute_fingerprint
from traitface.verification.calibration import (
    DEFAULT_FALSE_MATCH_RATE,
    VERDICTS,
    Calibration,
    PairConditions,
    Verdict,
)
from traitface.verification.quality_calibration import QualityCalibration
from traitface.verification.quality_components import QUALITY_COMPONENT_TRAITS, assess_quality
from traitface.verification.quality_flags import (
    QUALITY_FLAG_TRAITS,
    FlagThresholds,
    combine_quality_flags,
    compute_quality_flags,
    compute_quality_score,
)
from traitface.verification.results import Comparison, EvidenceBuilder, SelectedFace
from traitface.verification.simile_verifier import SimileVerifier
from traitface.verification.template import Template
from traitface.verification.verifiers import POSE_AND_QUALITY_TRAITS, Verifier, stack_verifier_inputs

INFERENCE_BATCH_SIZE = 32


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A detector, trait scorers and, once fitted, a verifier and its calibration. Thread-safe.

    `card` records the training data and the measured accuracy.
    """

    name: str
    detector: Detector
    scorers: tuple[Scorer, ...]
    verifier: Verifier | None = None
    calibration: Calibration | QualityCalibration | None = None
    card: dict[str, Any] = field(default_factory=dict)
    flag_thresholds: FlagThresholds = field(default_factory=FlagThresholds)

    def __repr__(self) -> str:
        return f"<Model {self.name!r} with {len(self.traits)} traits>"

    @cached_property
    def traits(self) -> tuple[Trait, ...]:
        return tuple(trait for scorer in self.scorers for trait in scorer.traits)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the scorers. Trait vectors are comparable only if their fingerprints are equal."""
        serializer = ModelSerializer()
        layout = json.dumps(serializer.encode(self.scorers)).encode()
        arrays = (array.tobytes() for array in serializer.arrays.values())
        return compute_fingerprint(
            [layout, *arrays, *(network.model_bytes for network in serializer.networks.values())]
        )

    def describe(
        self,
        photo: ImageSource | DecodedImage,
        *,
        sensitive: bool = False,
        points: ArrayLike | None = None,
        box: ArrayLike | None = None,
        channel_order: ChannelOrder = "rgb",
    ) -> list[Description]:
        """Detect and describe every face in an image, or only the one at `points` or in `box`.

        Args:
            photo: A path, encoded bytes, a binary file, a Pillow image or a uint8 array.
            sensitive: Whether to include the sensitive attributes.
            points: The eyes, nose tip and mouth corners, each pair from the viewer's left, as five (x, y)
                in pixels of the upright image. Detection is skipped.
            box: The (x, y, width, height) of a region in which to detect one face.
            channel_order: The channel order of an array: "rgb", or "bgr" as in OpenCV.

        Returns:
            The descriptions, by page and then from left to right. Empty if no face is detected.

        Raises:
            PhotoError: The image cannot be read.
            SettingError: `points`, `box` or `channel_order` is invalid.
        """
        if points is not None and box is not None:
            raise SettingError("pass either points or box, not both")
        decoded = read_image(photo, channel_order=channel_order)
        if points is not None:
            faces = [make_face_from_landmarks(decoded, points)]
        elif box is not None:
            faces = detect_face_in_box(decoded, self.detector, box)
        else:
            faces = detect_sorted_faces(decoded, self.detector)
        vectors = self.compute_trait_vectors(align_face(decoded, face) for face in faces)
        path = os.fspath(photo) if isinstance(photo, str | os.PathLike) else None
        return self.build_descriptions(path, faces, vectors, sensitive)

    def build_descriptions(
        self,
        path: str | None,
        faces: Sequence[FaceDetection],
        vectors: Iterable[TraitVector],
        sensitive: bool,
    ) -> list[Description]:
        """Describe one image's faces, given from left to right, from their trait vectors."""
        builder = self._description_builders[bool(sensitive)]
        descriptions = []
        for number, (face, vector) in enumerate(zip(faces, vectors, strict=True), 1):
            flags = self.get_quality_flags(vector)
            quality = assess_quality(
                vector.metadata,
                math.dist(*face.landmarks[:2].tolist()),
                self._get_scores(vector, QUALITY_COMPONENT_TRAITS),
                flags,
                self.get_quality_score(vector),
                self.flag_thresholds,
            )
            descriptions.append(builder.build(path, number, face, vector, flags, quality))
        return descriptions

    def enroll(
        self,
        photos: EnrollmentSource | Iterable[EnrollmentSource],
        *,
        face: int | FaceRule | None = None,
        channel_order: ChannelOrder = "rgb",
    ) -> Template:
        """Make one template from one or more photographs of a person.

        Args:
            photos: At most 200 photographs, descriptions, or descriptions' `traits`.
            face: The face in each photograph: a number, "largest" or "central". The default is the dominant.
            channel_order: The channel order of arrays: "rgb", or "bgr" as in OpenCV.

        Raises:
            PhotoError: A photograph cannot be read, or its face is unusable.
            NoFaceError: A photograph has no face.
            SeveralFacesError: No face dominates a photograph and `face` is None.
            DifferentPeopleError: A photograph shows someone else.
        """
        return enroll_photos(self, photos, face, channel_order)

    def verify(
        self,
        a: SubjectSource,
        b: SubjectSource,
        *,
        face_a: int | FaceRule | None = None,
        face_b: int | FaceRule | None = None,
        prior: float = 0.5,
        false_match_rate: float = DEFAULT_FALSE_MATCH_RATE,
        sensitive: bool = False,
        channel_order: ChannelOrder = "rgb",
    ) -> Comparison:
        """Compare one face from each of two images. Either side may be a template instead.

        Args:
            a: The first image: a path, encoded bytes, a Pillow image or an RGB array. Or a
                `Template`, its bytes or its path.
            b: The second image or template.
            face_a: The face in `a`, counted from the left from 1, or the rule "largest", "central" or
                "best_match". The default is the dominant face.
            face_b: The face in `b`.
            prior: The prior probability that the faces are of one person.
            false_match_rate: The target rate of "same" verdicts on pairs of different people.
            sensitive: Whether the evidence includes the scores of sensitive attributes.
            channel_order: The channel order of arrays: "rgb", or "bgr" as in OpenCV.

        Returns:
            The verdict, the likelihood ratio and the evidence.

        Raises:
            PhotoError: An image cannot be read.
            NoFaceError: An image has no face, or not the requested one.
            SeveralFacesError: No face dominates an image and no number was given.
            TemplateError: A template is corrupt, newer or from another model.
            SettingError: `prior` or `false_match_rate` is out of range.
        """
        return compare_subjects(
            self,
            load_subject(self, a, face_a, "face_a", "photograph A", channel_order),
            load_subject(self, b, face_b, "face_b", "photograph B", channel_order),
            prior=prior,
            false_match_rate=false_match_rate,
            sensitive=sensitive,
        )

    def compare_faces(
        self, a: tuple[SelectedFace, AlignedFace], b: tuple[SelectedFace, AlignedFace], **options: Any
    ) -> Comparison:
        # Scored one at a time, so that the order of the photographs cannot change the rounding.
        first, second = (
            Subject([*self.compute_trait_vectors([aligned])], [face]) for face, aligned in (a, b)
        )
        return compare_subjects(self, first, second, **options)

    def compare(
        self,
        a: TraitVector | Template,
        b: TraitVector | Template,
        *,
        prior: float = 0.5,
        false_match_rate: float = DEFAULT_FALSE_MATCH_RATE,
        sensitive: bool = False,
    ) -> Comparison:
        """Compare two trait vectors or templates. The options and the result are those of `verify`.

        Raises:
            ModelError: A vector is from another model, or this model has no verifier.
            TemplateError: A template is from another model.
        """
        return compare_subjects(
            self,
            make_subject(self, a),
            make_subject(self, b),
            prior=prior,
            false_match_rate=false_match_rate,
            sensitive=sensitive,
        )

    def decide(
        self, score: float, a: TraitVector, b: TraitVector, false_match_rate: float = DEFAULT_FALSE_MATCH_RATE
    ) -> tuple[Verdict, float]:
        """Return the verdict and the log10 likelihood ratio for the `score` of `a` against `b`."""
        conditions = self.get_pair_conditions([a, b], np.array([[0, 1]]))
        verdicts, ratios = self.require_verifier()[1].decide_batch(
            np.array([score]), conditions, false_match_rate
        )
        return VERDICTS[int(verdicts[0])], float(ratios[0])

    def score_all(
        self, a: Sequence[TraitVector | Template], b: Sequence[TraitVector | Template]
    ) -> FloatArray:
        """Return the uncalibrated scores of `a` against `b`, shape (len(a), len(b))."""
        verifier, _ = self.require_verifier()
        if isinstance(a, TraitVector | Template) or isinstance(b, TraitVector | Template):
            raise ModelError("expected two lists of trait vectors; `compare` takes single ones")
        if not a or not b:
            return np.empty((len(a), len(b)), np.float32)
        sides = ([make_subject(self, item).vectors[0] for item in side] for side in (a, b))
        return verifier.score_all(*(self.build_input_matrix(side, verifier.input_names) for side in sides))

    def require_verifier(self) -> tuple[Verifier, Calibration | QualityCalibration]:
        if self.verifier is None or self.calibration is None:
            raise ModelError(f"{self.name}: has no verifier yet; fit one with `traitface train verifier`")
        return self.verifier, self.calibration

    def compute_trait_vectors(self, faces: Iterable[AlignedFace]) -> Iterator[TraitVector]:
        for batch in batched(faces, INFERENCE_BATCH_SIZE, strict=False):
            scores = np.hstack([scorer.score(batch) for scorer in self.scorers], dtype=np.float32)
            for face, row in zip(batch, scores, strict=True):
                yield TraitVector(row, self.fingerprint, face.metadata)

    def get_quality_flags(self, vector: TraitVector) -> tuple[str, ...]:
        scores = self._get_scores(vector, QUALITY_FLAG_TRAITS)
        return compute_quality_flags(vector.metadata, scores, self.flag_thresholds)

    def _get_scores(self, vector: TraitVector, names: Iterable[str]) -> dict[str, float]:
        indices = self.trait_indices
        return {name: vector.scores[indices[name]] for name in names if name in indices}

    def get_qualities(self, vectors: Sequence[TraitVector]) -> FloatArray:
        """Return the scores of `QUALITY_TRAITS`, shape (N, 4), or NaN unless the model predicts them all."""
        shape = len(vectors), len(QUALITY_TRAITS)
        if not self.trait_indices.keys() >= set(QUALITY_TRAITS):
            return np.full(shape, np.nan)
        columns = [self.trait_indices[name] for name in QUALITY_TRAITS]
        return np.array([vector.scores[columns] for vector in vectors], float).reshape(shape)

    def get_quality_score(self, vector: TraitVector) -> float | None:
        """Return how well the face can be recognized, from 0 to 100, if the model predicts that."""
        recognizability, typicality, *_ = self.get_qualities([vector])[0].tolist()
        return None if math.isnan(recognizability) else compute_quality_score(recognizability, typicality)

    def get_visibility(self, vector: TraitVector, region: str) -> float:
        """Return the visible fraction of `region`, or 1 if the model does not predict it."""
        index = self.trait_indices.get(get_visibility_trait_name(region))
        return 1.0 if index is None else (float(vector.scores[index]) + 1) / 2

    def get_pair_conditions(self, vectors: Sequence[TraitVector], pairs: IntArray) -> PairConditions:
        """Return what the calibration needs to know of `pairs`, indices into `vectors` of shape (N, 2)."""
        flags = [self.get_quality_flags(vector) for vector in vectors]
        combine = cache(combine_quality_flags)
        pair_flags = [combine(flags[a], flags[b]) for a, b in zip(*pairs.T.tolist(), strict=True)]
        return PairConditions(pair_flags, self.get_qualities(vectors)[pairs])

    @cached_property
    def region_scorer(self) -> RegionScorer | None:
        """The scorer whose similes come from reference means and have pictures, if there is one."""
        return next((scorer for scorer in self.scorers if isinstance(scorer, RegionScorer)), None)

    @cached_property
    def simile_codec(self) -> SimileCodec:
        """Converts the similes, in the order of `traits`, to and from the bytes that an index stores."""
        names = [trait.name for trait in self.traits if trait.kind == "simile"]
        blocks = []
        if scorer := self.region_scorer:
            for references in scorer.references:
                first = make_simile_trait(scorer.people.names[0], references.region)
                blocks.append((names.index(first.name), references))
        return SimileCodec(len(names), blocks)

    @cached_property
    def template_codec(self) -> TemplateCodec:
        inputs = frozenset(self.require_verifier()[0].input_names)
        return TemplateCodec(self.traits, inputs, self.simile_codec, self.fingerprint)

    @property
    def can_project(self) -> bool:
        """Whether `project` and `project_codes` are available."""
        return isinstance(self.verifier, SimileVerifier)

    def project(self, vectors: Sequence[TraitVector]) -> FloatArray:
        """Return vectors of shape (N, D) whose dot product is the score without its attributes and baseline.

        They have nearly unit length. Use them to select candidates, and `score_all` for exact scores.
        """
        verifier = self._require_simile_verifier()
        embeddings = verifier.whiten(self.build_input_matrix(vectors, verifier.input_names))
        return verifier.project_embeddings(np.hstack(embeddings))

    def project_codes(self, codes: Int8Array) -> FloatArray:
        """Like `project`, for the result of `simile_codec.encode`."""
        embeddings = codes[:, : self.simile_codec.embedding_length] / np.float32(EMBEDDING_STEPS)
        return self._require_simile_verifier().project_embeddings(embeddings)

    def _require_simile_verifier(self) -> SimileVerifier:
        if not isinstance(self.verifier, SimileVerifier):
            raise ModelError(f"{self.name}: its verifier's score is not a dot product")
        return self.verifier

    def build_input_matrix(self, vectors: Sequence[TraitVector], input_names: Sequence[str]) -> FloatArray:
        """Return shape (vectors, input_names). Raises `ModelError` for another model's vectors."""
        for vector in vectors:
            if not isinstance(vector, TraitVector):
                raise ModelError(f"expected the `traits` of a description, got {type(vector).__name__}")
            if vector.fingerprint != self.fingerprint:
                raise ModelError(
                    f"{self.name}: cannot compare traits that another model made; describe again"
                )
        return stack_verifier_inputs(vectors).take([self.trait_indices[name] for name in input_names], axis=1)

    @cached_property
    def available_inputs(self) -> tuple[Trait, ...]:
        return self.traits + POSE_AND_QUALITY_TRAITS

    @cached_property
    def trait_indices(self) -> dict[str, int]:
        return {trait.name: index for index, trait in enumerate(self.available_inputs)}

    @cached_property
    def _description_builders(self) -> dict[bool, DescriptionBuilder]:
        return {sensitive: DescriptionBuilder(self.traits, sensitive) for sensitive in (False, True)}

    @cached_property
    def evidence_builder(self) -> EvidenceBuilder:
        return EvidenceBuilder(
            [
                self.available_inputs[self.trait_indices[name]]
                for name in self.require_verifier()[0].input_names
            ]
        )
