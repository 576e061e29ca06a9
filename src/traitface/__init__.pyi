from .api import crop_face, describe, describe_all, enroll, verify
from .errors import (
    DataError,
    DifferentPeopleError,
    ModelError,
    NoFaceError,
    PhotoError,
    SettingError,
    SeveralFacesError,
    TemplateError,
    TraitfaceError,
)
from .model.description import Description
from .model.extraction import DescribedPhoto
from .model.model import Model
from .model.serialization import load_model
from .people.catalog import ClusterReport, People, Person, open_people
from .people.faces import PersonFace
from .people.indexing import build_index
from .people.xmp_export import ExportReport, export_xmp
from .reporting.html import comparison_page
from .search.builder import IndexReport
from .search.index import Hit, Index, open_index
from .traits.types import TraitVector
from .verification.results import Comparison, Evidence
from .verification.template import Template

__all__ = [
    "ClusterReport",
    "Comparison",
    "DataError",
    "DescribedPhoto",
    "Description",
    "DifferentPeopleError",
    "Evidence",
    "ExportReport",
    "Hit",
    "Index",
    "IndexReport",
    "Model",
    "ModelError",
    "NoFaceError",
    "People",
    "Person",
    "PersonFace",
    "PhotoError",
    "SettingError",
    "SeveralFacesError",
    "Template",
    "TemplateError",
    "TraitVector",
    "TraitfaceError",
    "build_index",
    "comparison_page",
    "crop_face",
    "describe",
    "describe_all",
    "enroll",
    "export_xmp",
    "load_model",
    "open_index",
    "open_people",
    "verify",
]
