"""Enumerated options of the command. This module has no heavy imports, so that `--help` is fast."""

from enum import StrEnum


class TraitSet(StrEnum):
    ATTRIBUTES = "attributes"
    SIMILES = "similes"
    HYBRID = "hybrid"


class Mask(StrEnum):
    TIGHT = "tight"
    INVERSE = "inverse"


class VerifierKind(StrEnum):
    SVM = "svm"
    COSINE = "cosine"
