"""Data augmentation: photometric and geometric jitter, occlusion and corruptions."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from random import Random

import cv2
import numpy as np
from PIL import Image

from traitface.alignment.crops import CANONICAL_TO_CONTEXT, AlignedFace, CropSpec, detect_and_align
from traitface.detection.selection import select_central_face
from traitface.detection.types import Box, Detector, FaceProposal
from traitface.imaging.io import read_image
from traitface.imaging.pyramid import ImagePyramid
from traitface.utils.arrays import RgbImage

_GRAY_MATRIX = np.full((3, 3), [0.299, 0.587, 0.114])
SEPIA_MATRIX = np.array([1.12, 0.97, 0.75])[:, None] * _GRAY_MATRIX

# Centers and semi-axes in the canonical frame: two masks, a bar over the eyes, and each side.
_OCCLUSION_SHAPES = ((56, 96, 44, 30), (56, 90, 30, 20), (56, 50, 46, 13), (28, 72, 26, 44), (84, 72, 26, 44))


def augment_photometric(pixels: RgbImage, random: Random, min_scale: float) -> RgbImage:
    """Jitter the color, and sometimes erase a patch or lower the resolution, down to `min_scale`."""
    height, width = pixels.shape[:2]
    pixels = jitter_color(pixels, random)
    if random.random() < 0.12:
        x, y = random.randrange(width), random.randrange(height)
        patch = pixels[y : y + random.randint(3, height // 3), x : x + random.randint(3, width // 3)]
        patch[:] = [random.randrange(256) for _ in range(3)]
    if random.random() < 0.25:
        pixels = cv2.resize(rescale_image(pixels, random.uniform(min_scale, 0.9)), (width, height))
    return pixels


def sample_tight_crop(face: Box, random: Random) -> tuple[slice, slice]:
    """Return the row and column slices of a random tight crop around `face`."""
    x, y, width, height = face
    left_margin, top_margin, right_margin, bottom_margin = (
        random.uniform(-0.05, 0.2) * height for _ in range(4)
    )
    left, top = max(0, round(x - left_margin)), max(0, round(y - top_margin))
    return slice(top, round(y + height + bottom_margin)), slice(left, round(x + width + right_margin))


def rescale_image(pixels: RgbImage, scale: float) -> RgbImage:
    return cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def jitter_color(pixels: RgbImage, random: Random) -> RgbImage:
    style = random.random()
    saturation = 0 if style < 0.2 else random.uniform(0.6, 1.3)
    color_matrix = SEPIA_MATRIX if style < 0.06 else _GRAY_MATRIX + saturation * (np.eye(3) - _GRAY_MATRIX)
    color_std = 0 if style < 0.2 else 0.06
    contrast = random.uniform(0.35, 0.8) if random.random() < 0.15 else random.uniform(0.75, 1.25)
    matrix = np.empty((3, 4))
    matrix[:, :3] = color_matrix * [[contrast * random.gauss(1, color_std)] for _ in range(3)]
    matrix[:, 3] = (1 - contrast) * random.uniform(0, 160) + random.gauss(0, 10)
    return cv2.transform(pixels, matrix)


def _resize_like(pixels: RgbImage, reference: RgbImage, interpolation: int = cv2.INTER_LINEAR) -> RgbImage:
    return cv2.resize(pixels, reference.shape[1::-1], interpolation=interpolation)


def _add_noise(pixels: RgbImage, std: float, random: Random) -> RgbImage:
    shape = (*pixels.shape[:2], random.choice((1, 3)))
    noise = np.random.default_rng(random.getrandbits(32)).standard_normal(shape, np.float32)
    noisy: RgbImage = np.clip(pixels + std * noise, 0, 255).astype(np.uint8)
    return noisy


def _pixelate(pixels: RgbImage, random: Random) -> RgbImage:
    return _resize_like(rescale_image(pixels, 1 / random.uniform(2.5, 12)), pixels, cv2.INTER_NEAREST_EXACT)


def _add_grain(pixels: RgbImage, random: Random) -> RgbImage:
    blurred = cv2.GaussianBlur(pixels, (0, 0), random.choice((0.3, random.uniform(1, 6))))
    return _add_noise(blurred, 2 ** random.uniform(2, 5.6), random)


def _underexpose(pixels: RgbImage, random: Random) -> RgbImage:
    dark = cv2.convertScaleAbs(pixels, alpha=2 ** random.uniform(-4, -1.5))
    return _add_noise(dark, random.uniform(1, 7), random)


def _dither(pixels: RgbImage, random: Random) -> RgbImage:
    binary = Image.fromarray(rescale_image(pixels, 2 ** random.uniform(-1, 1))).convert("1")
    return _resize_like(np.asarray(binary.convert("RGB")), pixels)


def _posterize(pixels: RgbImage, random: Random) -> RgbImage:
    gray = Image.fromarray(pixels).convert("L")
    step, black = 255 / random.choice((1, 1, 2, 3)), random.uniform(-50, 50)
    return np.asarray(gray.point(lambda value: step * round((value - black) / step)).convert("RGB"))


def _compress_jpeg(pixels: RgbImage, random: Random) -> RgbImage:
    parameters = [cv2.IMWRITE_JPEG_QUALITY, round(2 ** random.uniform(1, 5))]
    encoded = cv2.imencode(".jpg", rescale_image(pixels, random.uniform(0.3, 1)), parameters)[1]
    return _resize_like(np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR)), pixels)


def _add_motion_blur(pixels: RgbImage, random: Random) -> RgbImage:
    radius, angle = random.uniform(3, 15), random.uniform(0, np.pi)
    x, y = round(radius * np.cos(angle)), round(radius * np.sin(angle))
    kernel = cv2.line(np.zeros((31, 31), np.float32), (15 - x, 15 - y), (15 + x, 15 + y), 1)
    return cv2.filter2D(pixels, -1, kernel / kernel.sum())


def _overexpose(pixels: RgbImage, random: Random) -> RgbImage:
    return cv2.convertScaleAbs(pixels, alpha=random.uniform(1.3, 3.5))


def _invert(pixels: RgbImage, random: Random) -> RgbImage:
    return cv2.convertScaleAbs(pixels, alpha=-random.uniform(0.6, 1), beta=255)


def _extract_edges(pixels: RgbImage, random: Random) -> RgbImage:
    edges = cv2.subtract(cv2.GaussianBlur(pixels, (0, 0), random.uniform(0.7, 4)), pixels)
    return 255 - cv2.convertScaleAbs(edges, alpha=random.uniform(3, 12))


CORRUPTIONS: dict[str, Callable[[RgbImage, Random], RgbImage]] = {
    "mosaic": _pixelate,
    "grain": _add_grain,
    "darkness": _underexpose,
    "dither": _dither,
    "few tones": _posterize,
    "compression": _compress_jpeg,
    "motion": _add_motion_blur,
    "glare": _overexpose,
    "negative": _invert,
    "outlines": _extract_edges,
}


def is_high_resolution(face: AlignedFace) -> bool:
    return face.metadata.quality.face_height > 70


def downscale_face(face: AlignedFace, detector: Detector, random: Random) -> AlignedFace | None:
    """Reduce the resolution and detect the face again, or return None if detection fails."""
    pixels = rescale_image(face.pixels, random.uniform(0.17, 0.37))
    return detect_and_align(read_image(pixels), detector)


def blur_face(face: AlignedFace, detector: Detector, random: Random) -> AlignedFace | None:
    """Blur and detect the face again, or return None if detection fails."""
    pixels = cv2.GaussianBlur(face.pixels, (0, 0), 1.2 + random.expovariate(0.6))
    return detect_and_align(read_image(pixels), detector)


def corrupt_face(
    face: AlignedFace, corruption: str, detector: Detector, random: Random
) -> AlignedFace | None:
    """Apply one of `CORRUPTIONS` and detect the face again, or return None if detection fails."""
    return detect_and_align(read_image(CORRUPTIONS[corruption](face.pixels, random)), detector)


def crop_face_tightly(path: Path, detector: Detector, random: Random) -> AlignedFace | None:
    """Detect the central face again in a tight crop, where profile landmarks are less accurate."""
    image = read_image(path)
    if not (face := select_central_face(image, detector)):
        return None
    pixels = image.pixels[sample_tight_crop(face.box, random)]
    return detect_and_align(read_image(pixels), detector)


def add_occlusion(face: AlignedFace, texture: RgbImage, random: Random) -> AlignedFace:
    """Occlude part of the face with a solid color or with a corner of the image `texture`."""
    x, y, width, height = (value + random.gauss(0, 3) for value in random.choice(_OCCLUSION_SHAPES))
    x, y = np.add((x, y), CANONICAL_TO_CONTEXT[:, 2]).tolist()
    mask = np.zeros(face.pixels.shape[:2], np.uint8)
    shape = (x, y), (2 * abs(width), 2 * abs(height)), random.gauss(0, 6)
    if random.random() < 0.5:
        cv2.ellipse(mask, shape, 1, cv2.FILLED)
    else:
        cv2.fillConvexPoly(mask, cv2.boxPoints(shape).astype(np.int32), 1)
    if random.random() < 0.5:
        occluder = cv2.resize(texture[:40, :40], mask.shape[::-1])
    else:
        gray = random.choice((0, 255, random.randrange(256)))
        color = [gray] * 3 if random.random() < 0.5 else [random.randrange(256) for _ in range(3)]
        occluder = np.full_like(face.pixels, color)
    return replace(face, pixels=cv2.copyTo(occluder, mask, face.pixels.copy()))


def random_affine_crop(
    face: AlignedFace, crop_spec: CropSpec, random: Random, strength: float = 1
) -> RgbImage:
    """Crop with random translation, scale and roll that imitate detection errors, and a random flip."""
    dx, dy, zoom, roll = (random.gauss(0, strength * std) for std in (1.3, 1.3, 0.025, 0.03))
    to_context = FaceProposal(64 + dx, 96 + dy, 1 + zoom, roll).compute_crop_transform(0, 1)
    to_context[:, 2] += to_context[:, :2] @ (CANONICAL_TO_CONTEXT[:, 2] - (64, 96))
    pixels = crop_spec.warp_crop(ImagePyramid(face.pixels), to_context)
    return pixels[:, ::-1].copy() if random.random() < 0.5 else pixels


def apply_random_corruption(face: AlignedFace, random: Random) -> AlignedFace:
    """Apply a random one of `CORRUPTIONS`, keeping the alignment."""
    return replace(face, pixels=random.choice([*CORRUPTIONS.values()])(face.pixels, random))
