"""The training corpus, and the context that the recipes share."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from traitface.alignment.crops import AlignedFace
from traitface.datasets.celeba import CelebA, read_celeba
from traitface.datasets.directories import list_images, list_images_by_identity
from traitface.datasets.fairface import FairFace, read_fairface
from traitface.datasets.pins import read_pins
from traitface.datasets.rof import read_rof
from traitface.fitting.face_cache import FaceCache
from traitface.fitting.network_loading import load_embedder
from traitface.fitting.splits import is_held_out
from traitface.model.serialization import load_detector
from traitface.training.engine import parse_device
from traitface.training.teacher import compute_teacher_embeddings
from traitface.utils.arrays import FloatArray

_MIN_REFERENCE_IMAGES = 30


class Corpus:
    """The public training data sets, each read on first use from a subdirectory of `root`."""

    def __init__(self, root: Path) -> None:
        self.root = root

    @cached_property
    def celeba(self) -> CelebA:
        return read_celeba(self.root / "celeba")

    @cached_property
    def fairface(self) -> FairFace:
        return read_fairface(self.root / "fairface", "train")

    @cached_property
    def rof_identities(self) -> dict[str, list[Path]]:
        return read_rof(self.root / "rof")

    @cached_property
    def celeba_identities(self) -> dict[str, list[Path]]:
        identities: dict[str, list[Path]] = {}
        for path, identity in zip(self.celeba.image_paths, self.celeba.identities, strict=True):
            identities.setdefault(identity, []).append(path)
        return identities

    @cached_property
    def fiw_identities(self) -> dict[str, list[Path]]:
        """Families in the Wild, with identities named `family/member`."""
        return {
            f"{family.name}/{member}": paths
            for family in sorted((self.root / "fiw" / "train").iterdir())
            if list_images(family)
            for member, paths in list_images_by_identity(family).items()
        }

    @cached_property
    def london_identities(self) -> dict[str, list[Path]]:
        """The Face Research Lab London Set, which shows each person from five angles."""
        identities: dict[str, list[Path]] = {}
        for path in list_images(self.root / "london"):
            identities.setdefault(f"London {path.name.partition('_')[0]}", []).append(path)
        return identities

    @cached_property
    def vggface2_identities(self) -> dict[str, list[Path]]:
        """VGGFace2, which has real profile views."""
        return list_images_by_identity(self.root / "vggface2")

    @cached_property
    def reference_people(self) -> dict[str, list[Path]]:
        """Pins has mostly young actors; ROF adds politicians and athletes of more ages and skin tones."""
        identities = read_pins(self.root / "pins")
        for name, paths in read_rof(self.root / "rof", ("neutral",)).items():
            if name in identities or (len(paths) >= _MIN_REFERENCE_IMAGES and not is_held_out(name)):
                identities[name] = identities.get(name, []) + paths
        return identities

    def get_identity(self, path: Path) -> str:
        """Return an image's identity. An image without an identity label counts as a distinct identity."""
        return self._identity_by_path.get(path) or "/".join(path.parts[-2:])

    @cached_property
    def _identity_by_path(self) -> dict[Path, str]:
        datasets = (self.celeba_identities, self.rof_identities, self.reference_people)
        return {
            path: identity
            for identities in datasets
            for identity, paths in identities.items()
            for path in paths
        }


class TrainingContext:
    """What the recipes share: the corpus, its aligned faces, the identity teacher and the PyTorch device."""

    def __init__(
        self, data_directory: Path, teacher_path: Path, cache_directory: Path, device: str = "cpu"
    ) -> None:
        self.device = parse_device(device)
        self.corpus = Corpus(data_directory.absolute())
        self.cache_directory = cache_directory
        self.detector = load_detector()
        self._teacher = load_embedder(str(teacher_path))
        self.face_cache = FaceCache(self.detector, cache_directory)

    def compute_teacher_embeddings(self, faces: Mapping[Path, AlignedFace]) -> FloatArray:
        """Return the teacher's L2-normalized embeddings, shape (N, D), cached on disk."""
        return compute_teacher_embeddings(self._teacher, faces, self.face_cache.directory)
