"""The model format: the stored type tags, keys and key order.

Each mapping is from stored key to Python attribute. Tags, keys and their order are hashed into
`Model.fingerprint`, which every index records, so changing them needs a new format version.
"""

from typing import Any

from traitface.alignment.crops import CropSpec
from traitface.traits.features import Feature, Projection
from traitface.traits.neural import Embedder, EmbeddingScorer, NetworkBranch, NetworkScorer
from traitface.traits.references import ReferencePeople, RegionReferences
from traitface.traits.region_scorer import RegionNetwork, RegionScorer
from traitface.traits.svm import RbfSvm, SvmScorer, TraitClassifier
from traitface.traits.types import Trait
from traitface.utils.record_schema import RecordSchema
from traitface.verification.calibration import Calibration, ScoreCalibrator
from traitface.verification.quality_calibration import LikelihoodRatioCurve, QualityCalibration
from traitface.verification.quality_flags import FlagThresholds
from traitface.verification.simile_verifier import SimileVerifier
from traitface.verification.verifiers import CosineVerifier, SvmVerifier

SCHEMA_BY_TAG: dict[str, RecordSchema[Any]] = {
    "calibration": RecordSchema(Calibration, {"curves": "calibrators"}),
    "classifier": RecordSchema(
        TraitClassifier, {"traits": "traits", "inputs": "projection_indices", "machine": "svm"}
    ),
    "cosine verifier": RecordSchema(
        CosineVerifier,
        {"inputs": "input_names", "centre": "center", "scale": "scale", "distance_weight": "distance_weight"},
    ),
    "curve": RecordSchema(
        ScoreCalibrator,
        {
            "slope": "slope",
            "intercept": "intercept",
            "lowest": "min_log10_lr",
            "highest": "max_log10_lr",
            "same_above": "match_thresholds",
            "different_below": "non_match_threshold",
        },
    ),
    "embedder": RecordSchema(Embedder, {"network": "network", "black": "pixel_min", "white": "pixel_max"}),
    "embedding scorer": RecordSchema(
        EmbeddingScorer, {"traits": "traits", "embedder": "embedder", "weights": "weights", "bias": "bias"}
    ),
    "feature": RecordSchema(
        Feature,
        {
            "region": "region",
            "pixel_value": "pixel_value",
            "normalisation": "normalization",
            "aggregation": "aggregation",
        },
    ),
    "kernel machine": RecordSchema(
        RbfSvm, {"centres": "support_vectors", "weights": "dual_coef", "bias": "bias", "gamma": "gamma"}
    ),
    "flag thresholds": RecordSchema(
        FlagThresholds,
        {
            "unusable_height": "unusable_height",
            "unusable_sharpness": "unusable_sharpness",
            "unusable_contrast": "unusable_contrast",
            "unusable_corruption": "unusable_corruption",
            "unusable_recognizability": "unusable_recognizability",
            "tiny_height": "tiny_height",
            "blurred_sharpness": "blurred_sharpness",
            "corruption": "corruption",
            "occlusion": "occlusion",
            "yaw": "yaw",
            "pitch": "pitch",
            "age": "age",
        },
    ),
    "likelihood ratio curve": RecordSchema(
        LikelihoodRatioCurve,
        {"weights": "weights", "min_log10_lr": "min_log10_lr", "max_log10_lr": "max_log10_lr"},
    ),
    "quality calibration": RecordSchema(
        QualityCalibration,
        {
            "curve": "curve",
            "relative_curve": "relative_curve",
            "region_curves": "region_curves",
            "match_weights": "match_weights",
            "non_match_weights": "non_match_weights",
        },
    ),
    "reference people": RecordSchema(
        ReferencePeople,
        {"names": "names", "picture_bytes": "picture_bytes", "picture_sizes": "picture_sizes"},
    ),
    "region network": RecordSchema(
        RegionNetwork,
        {
            "network": "network",
            "sampling_map": "sampling_map",
            "rectangles": "rectangles",
            "dimensions": "dimensions",
        },
    ),
    "region references": RecordSchema(
        RegionReferences, {"region": "region", "means": "means", "scale": "scale"}
    ),
    "region scorer": RecordSchema(
        RegionScorer,
        {
            "network": "network",
            "attributes": "attributes",
            "attribute_bias": "attribute_bias",
            "people": "people",
            "references": "references",
        },
    ),
    "simile verifier": RecordSchema(
        SimileVerifier,
        {
            "inputs": "input_names",
            "references": "references",
            "region_weight": "region_weight",
            "face_weight": "face_weight",
            "attribute_center": "attribute_center",
            "attribute_scale": "attribute_scale",
        },
    ),
    "network scorer": RecordSchema(
        NetworkScorer, {"traits": "traits", "readings": "branches", "bias": "bias"}
    ),
    "projection": RecordSchema(Projection, {"feature": "feature", "matrix": "matrix", "offset": "offset"}),
    "reading": RecordSchema(
        NetworkBranch,
        {
            "network": "network",
            "view": "crop_spec",
            "mirrored": "average_flipped",
            "columns": "trait_indices",
        },
    ),
    "svm scorer": RecordSchema(SvmScorer, {"projections": "projections", "classifiers": "classifiers"}),
    "svm verifier": RecordSchema(
        SvmVerifier, {"inputs": "input_names", "centre": "center", "scale": "scale", "machine": "svm"}
    ),
    "trait": RecordSchema(
        Trait,
        {
            "name": "name",
            "kind": "kind",
            "region": "region",
            "sensitive": "sensitive",
            "sure_above": "report_threshold",
            "person": "person",
        },
    ),
    "view": RecordSchema(
        CropSpec, {"left": "left", "top": "top", "columns": "width", "rows": "height", "step": "pixel_size"}
    ),
}
TAG_BY_TYPE = {schema.record_type: tag for tag, schema in SCHEMA_BY_TAG.items()}
