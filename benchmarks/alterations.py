"""Alterations of a photograph, for benchmarks/robustness.py. None of this code takes part in training.

Each function takes an RGB array and the 2x3 map from the canonical frame to that array.
"""

from functools import partial

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from traitface.datasets.samples import get_hopper_portrait_path

_SCALE, _MARGIN = 4, 30  # of the canvas on which overlays are drawn, against the canonical frame


def locate(to_image, x, y):
    return np.rint(to_image @ (x, y, 1)).astype(int).clip(1)


def draw_overlay(pixels, to_image, shapes):
    """Draw (method, canonical coordinates, options) shapes, so that every face gets the same overlay."""
    canvas = Image.new("RGBA", (_SCALE * (112 + 2 * _MARGIN),) * 2)
    for method, coordinates, options in shapes:
        getattr(ImageDraw.Draw(canvas), method)(
            [_SCALE * (value + _MARGIN) for value in coordinates], **options
        )
    return blend_canvas(pixels, to_image, np.asarray(canvas))


def blend_canvas(pixels, to_image, canvas):
    transform = to_image @ [[1 / _SCALE, 0, -_MARGIN], [0, 1 / _SCALE, -_MARGIN], [0, 0, 1]]
    layer = cv2.warpAffine(cv2.GaussianBlur(canvas, (0, 0), 1.5), transform, pixels.shape[1::-1])
    return np.asarray(
        Image.alpha_composite(Image.fromarray(pixels).convert("RGBA"), Image.fromarray(layer)).convert("RGB")
    )


def apply_pillow(function):
    return lambda pixels, _: np.asarray(function(Image.fromarray(pixels)).convert("RGB"))


def squeeze(pixels, _, width):
    return cv2.resize(pixels, None, fx=width, fy=1, interpolation=cv2.INTER_AREA)


def warp_radially(pixels, to_image, twist, bulge):
    center, radius = complex(*(to_image @ (56, 72, 1))), 70 * np.hypot(*to_image[:, 0])
    rows, columns = np.indices(pixels.shape[:2])
    offsets = columns + 1j * rows - center
    strength = (1 - np.abs(offsets) / radius).clip(0) ** 2
    sources = center + offsets * np.exp(1j * twist * strength) * (1 - bulge * strength)
    return cv2.remap(
        pixels, sources.real.astype(np.float32), sources.imag.astype(np.float32), cv2.INTER_LINEAR
    )


def print_halftone(pixels, _):
    rows, columns = np.indices(pixels.shape[:2])
    screen = 128 + 60 * (np.cos((rows + columns) * 1.1) + np.cos((rows - columns) * 1.1))
    return np.uint8(255) * (pixels > screen[..., None])


def shift_rows(pixels, _):
    shifts = np.random.default_rng(0).integers(-7, 8, len(pixels))
    return np.array([np.roll(row, shifts[index // 6], axis=0) for index, row in enumerate(pixels)])


def frost(pixels, _):
    positions = np.indices(pixels.shape[:2]) + np.random.default_rng(0).uniform(-4, 4, (2, *pixels.shape[:2]))
    return cv2.remap(pixels, *positions[::-1].astype(np.float32), cv2.INTER_NEAREST)


def tilt_print(pixels, _):
    """Photograph a print whose top edge leans away."""
    corners = np.float32([(0, 0), (1, 0), (1, 1), (0, 1)]) * np.float32(pixels.shape[1::-1])
    tilted = np.float32([(0.25, 0.1), (0.75, 0.1), (1.1, 1), (-0.1, 1)]) * np.float32(pixels.shape[1::-1])
    return cv2.warpPerspective(pixels, cv2.getPerspectiveTransform(corners, tilted), pixels.shape[1::-1])


def ripple(pixels, _):
    rows, columns = np.indices(pixels.shape[:2], np.float32)
    return cv2.remap(pixels, columns + 3 * np.sin(rows / 5), rows + 3 * np.sin(columns / 5), cv2.INTER_LINEAR)


def sketch(pixels, _):
    gray = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    return cv2.cvtColor(cv2.divide(gray, cv2.GaussianBlur(gray, (0, 0), 5), scale=255), cv2.COLOR_GRAY2RGB)


def paste_portrait_part(pixels, to_image, top, bottom, opacity=255):
    """Paste the same band of one real face, as a printed mask would."""
    portrait = np.asarray(Image.open(get_hopper_portrait_path()).convert("RGBA"))
    to_canvas = np.array([[1.72, 0, -113], [0, 1.72, -3]])
    canvas = cv2.warpAffine(portrait, to_canvas, (_SCALE * (112 + 2 * _MARGIN),) * 2)
    y, x = np.indices(canvas.shape[:2]) / _SCALE - _MARGIN
    canvas[..., 3] = opacity * ((top < y) & (y < bottom) & (np.abs(x - 56) < 36))
    return blend_canvas(pixels, to_image, canvas)


_BLACK = {"fill": "black"}
_MASK = [("polygon", (14, 64, 56, 60, 98, 64, 90, 104, 56, 124, 22, 104), {"fill": "#8bbbe6"})]
_SUNGLASSES = [("ellipse", (20, 40, 54, 64), _BLACK), ("ellipse", (58, 40, 92, 64), _BLACK)]
_DISGUISE = [
    *(("rectangle", (x, 42, x + 30, 61), {"outline": "black", "width": 10}) for x in (23, 59)),
    *(("ellipse", (x, 28, x + 32, 38), _BLACK) for x in (22, 58)),
    ("ellipse", (45, 52, 67, 84), {"fill": "#e0a090"}),
    ("ellipse", (33, 81, 79, 94), _BLACK),
]
_DOG_FILTER = [
    *(("ellipse", (x, -12, x + 28, 28), {"fill": "#966432"}) for x in (-6, 90)),
    ("ellipse", (40, 60, 72, 86), {"fill": "#966432"}),
    ("ellipse", (48, 65, 64, 77), _BLACK),
    ("ellipse", (45, 92, 67, 124), {"fill": "#f06482"}),
]
_FLAG = [
    ("rectangle", (x, 20, x + 26, 112), {"fill": color})
    for x, color in ((17, "#0030c080"), (43, "#ffffff80"), (69, "#e0101080"))
]
_WATERMARK = [
    ("text", (-10, y), {"text": "PROOF COPY", "fill": "#ffffffb0", "font_size": 95}) for y in (22, 50, 78)
]

TRAINED_KINDS = {
    "none": lambda pixels, _: pixels,
    "width 75%": partial(squeeze, width=0.75),
    "width 56%": partial(squeeze, width=0.56),
    "cut at the eyes": lambda pixels, to_image: pixels[locate(to_image, 56, 52)[1] :],
    "cut below the nose": lambda pixels, to_image: pixels[: locate(to_image, 56, 78)[1]],
    "cut through the middle": lambda pixels, to_image: pixels[:, locate(to_image, 54, 72)[0] :],
    "mask": partial(draw_overlay, shapes=_MASK),
    "mask and sunglasses": partial(draw_overlay, shapes=_MASK + _SUNGLASSES),
    "disguise": partial(draw_overlay, shapes=_DISGUISE),
    "camera filter": partial(draw_overlay, shapes=_DOG_FILTER),
    "blur": apply_pillow(lambda image: image.filter(ImageFilter.GaussianBlur(3))),
    "fisheye": partial(warp_radially, twist=0, bulge=0.6),
    "the same real eyes": partial(paste_portrait_part, top=38, bottom=64),
    "the same real mouth": partial(paste_portrait_part, top=80, bottom=112),
}
"""Training has random damage of these kinds, drawn by other code."""

HELD_OUT_KINDS = {
    "text watermark": partial(draw_overlay, shapes=_WATERMARK),
    "swirl": partial(warp_radially, twist=1.2, bulge=0),
    "solarization": apply_pillow(partial(ImageOps.solarize, threshold=150)),
    "false color": lambda pixels, _: cv2.applyColorMap(pixels, cv2.COLORMAP_INFERNO)[..., ::-1],
    "oil paint": lambda pixels, _: cv2.medianBlur(pixels, 9),
    "halftone": print_halftone,
    "shifted rows": shift_rows,
    "frosted glass": frost,
    "perspective": tilt_print,
    "ripples": ripple,
    "pencil sketch": sketch,
    "embossing": apply_pillow(lambda image: image.filter(ImageFilter.EMBOSS)),
    "painted flag": partial(draw_overlay, shapes=_FLAG),
    "double exposure": partial(paste_portrait_part, top=10, bottom=120, opacity=90),
}
"""Neither training nor calibration has these kinds."""
