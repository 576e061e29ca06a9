"""The top-level functions, which use the model `default`."""

import os
from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from traitface.alignment.crops import STANDARD_CROP, CropSpec
from traitface.alignment.transforms import estimate_similarity_transform
from traitface.detection.selection import FaceRule
from traitface.errors import SettingError
from traitface.imaging.io import ChannelOrder, ImageSource, read_image
from traitface.model.description import Description
from traitface.model.enrollment import EnrollmentSource
from traitface.model.extraction import DescribedPhoto, ImagePath, describe_images
from traitface.model.model import Model
from traitface.model.serialization import load_model, resolve_model
from traitface.utils.arrays import RgbImage
from traitface.verification.calibration import DEFAULT_FALSE_MATCH_RATE
from traitface.verification.results import Comparison
from traitface.verification.template import Template

_MAX_CROP_SIZE = 4096

_load_default_model = cache(load_model)


def verify(
    a: ImageSource | Template,
    b: ImageSource | Template,
    *,
    face_a: int | FaceRule | None = None,
    face_b: int | FaceRule | None = None,
    prior: float = 0.5,
    false_match_rate: float = DEFAULT_FALSE_MATCH_RATE,
    channel_order: ChannelOrder = "rgb",
) -> Comparison:
    """Decide whether two photographs or templates show one person. `Model.verify` has the details."""
    return _load_default_model().verify(
        a,
        b,
        face_a=face_a,
        face_b=face_b,
        prior=prior,
        false_match_rate=false_match_rate,
        channel_order=channel_order,
    )


def enroll(
    photos: EnrollmentSource | Iterable[EnrollmentSource],
    *,
    face: int | FaceRule | None = None,
    channel_order: ChannelOrder = "rgb",
) -> Template:
    """Make one template from photographs of a person. `Model.enroll` documents the arguments and errors."""
    return _load_default_model().enroll(photos, face=face, channel_order=channel_order)


def describe(
    photo: ImageSource,
    *,
    sensitive: bool = False,
    points: ArrayLike | None = None,
    box: ArrayLike | None = None,
    channel_order: ChannelOrder = "rgb",
) -> list[Description]:
    """Describe each face in a photograph. `Model.describe` documents the arguments and errors."""
    return _load_default_model().describe(
        photo, sensitive=sensitive, points=points, box=box, channel_order=channel_order
    )


def describe_all(
    paths: Iterable[ImagePath],
    *,
    model: Model | str | os.PathLike[str] | None = None,
    sensitive: bool = False,
) -> Iterator[DescribedPhoto]:
    """Describe many files on all cores.

    Args:
        paths: The image files.
        model: A model, its name or its directory. The default is the model `default`.
        sensitive: Whether to include the sensitive attributes.

    Returns:
        One result per path, in order. An unreadable file has its exception in `error`.

    Raises:
        SettingError: `paths` is a single path.
    """
    if isinstance(paths, str | os.PathLike):
        raise SettingError(f"expected several paths, such as a list or Path.glob(), got the one path {paths}")
    return describe_images(resolve_model(model or _load_default_model()), paths, sensitive)


def crop_face(
    photo: ImageSource, face: Description, *, size: int = 112, channel_order: ChannelOrder = "rgb"
) -> RgbImage:
    """Return the aligned crop of a face, in the five-point layout that most face networks expect.

    Args:
        photo: The photograph that was described.
        face: One of its descriptions.
        size: The crop's width and height in pixels.
        channel_order: The channel order of the result, and of `photo` if it is an array.

    Returns:
        sRGB pixels with dtype uint8 and shape (size, size, 3).

    Raises:
        PhotoError: The photograph cannot be read.
        SettingError: `size` or `channel_order` is invalid.
    """
    if size not in range(1, _MAX_CROP_SIZE + 1):
        raise SettingError(f"size must be a whole number from 1 to {_MAX_CROP_SIZE}, got {size!r}")
    image = read_image(photo, channel_order=channel_order).get_page(face.page)
    spec = CropSpec(0, 0, int(size), int(size), STANDARD_CROP.width / size)
    transform = estimate_similarity_transform(np.array(face.points))
    pixels = image.convert_to_srgb(spec.warp_crop(image.pyramid, transform))
    return np.array(pixels[..., ::-1] if channel_order == "bgr" else pixels)
