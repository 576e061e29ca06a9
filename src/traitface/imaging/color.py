"""Conversion to 8-bit sRGB: bit depth, alpha, ICC profiles and nclx profiles (ITU-T H.273 code points)."""

import io
import math
from functools import lru_cache
from typing import TYPE_CHECKING

import cv2
import numpy as np
from PIL import Image

from traitface.utils.arrays import Array, FloatArray, RgbImage, UInt8Array

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform

_MODE_BY_COLOR_SPACE = {"RGB ": "RGB", "CMYK": "CMYK", "GRAY": "L"}

# Code points of ITU-T H.273. The matrices map linear BT.2020 and Display P3 to linear sRGB.
_LINEAR, _PQ, _HLG = 8, 16, 18
_BT_2020, DISPLAY_P3 = 9, 12
HDR_TRANSFERS = (_PQ, _HLG)
_MATRIX_BY_PRIMARIES = {
    _BT_2020: [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]],
    DISPLAY_P3: [[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]],
}
_REFERENCE_WHITE_NITS = 203  # ITU-R BT.2408
_HIGHLIGHT_KNEE = 0.6
_STRIP_HEIGHT = 256


def estimate_white_level(samples: Array) -> float:
    """Estimate the value of white in float or wide integer samples, whose files seldom state their range."""
    step = min(samples.shape[:2]) // 512 + 1
    # A quantile instead of the maximum, which one hot pixel would set.
    peak = float(np.quantile(np.nan_to_num(samples[::step, ::step]), 0.999, method="higher"))
    if samples.dtype.kind == "f" and peak < 16:
        return max(1, peak)
    return float(2 ** np.ceil(np.log2(max(2, peak))) - 1)


def convert_to_uint8(samples: Array, white_level: float) -> UInt8Array:
    """Scale samples of any numeric dtype so that `white_level` becomes 255."""
    if samples.dtype == np.uint8 and white_level == 255:
        return samples
    if (
        samples.dtype.kind in "iu"
        and (shift := math.log2((white_level + 1) / 256)) > 0
        and shift.is_integer()
    ):
        # Dropping the low bits restores 8-bit values that were widened by a shift or by bit replication.
        shifted = samples >> int(shift)
        return np.asarray(shifted.clip(0, 255, out=shifted), np.uint8)
    scaled = np.nan_to_num(samples * np.float32(255 / white_level) + np.float32(0.5), copy=False)
    return np.asarray(scaled.clip(0, 255, out=scaled), np.uint8)


def convert_to_rgb(image: Image.Image, icc_profile: bytes | None) -> RgbImage:
    """Convert any Pillow mode to RGB on a white background.

    A gray or CMYK profile is applied here. An RGB profile is left for `apply_icc_profile` on the crops.
    """
    if image.mode.startswith(("I", "F")):
        samples = np.asarray(image)
        image = Image.fromarray(convert_to_uint8(samples, estimate_white_level(samples)))
    elif image.has_transparency_data:
        layer, image = image.convert("RGBA"), Image.new("RGB", image.size, "white")
        image.paste(layer, mask=layer)
    if image.mode != "RGB":
        transform = _build_transform(icc_profile, image.mode) if icc_profile else None
        image = transform.apply(image) if transform else image.convert("RGB")
    # Pillow stores four bytes per pixel. OpenCV drops the fourth faster, and strips avoid whole copies.
    width, height = image.size
    pixels = np.empty((height, width, 3), np.uint8)
    for top in range(0, height, _STRIP_HEIGHT):
        strip = image.crop((0, top, width, min(top + _STRIP_HEIGHT, height)))
        padded = np.frombuffer(strip.tobytes("raw", "RGBX"), np.uint8).reshape(-1, width, 4)
        cv2.cvtColor(padded, cv2.COLOR_RGBA2RGB, pixels[top : top + _STRIP_HEIGHT])
    return pixels


def apply_icc_profile(pixels: RgbImage, icc_profile: bytes | None) -> RgbImage:
    """Convert to sRGB. Like image viewers, this ignores a profile that is corrupt or not for RGB."""
    transform = _build_transform(icc_profile, "RGB") if icc_profile else None
    return np.asarray(transform.apply(Image.fromarray(pixels))) if transform else pixels


@lru_cache(16)
def _build_transform(icc_profile: bytes, mode: str) -> ImageCmsTransform | None:
    from PIL import ImageCms

    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(icc_profile))
        if _MODE_BY_COLOR_SPACE.get(source.profile.xcolor_space) != mode:
            return None
        # Without its one-pixel cache, a transform is thread-safe.
        return ImageCms.buildTransform(
            source, ImageCms.createProfile("sRGB"), mode, "RGB", flags=ImageCms.Flags.NOCACHE
        )
    except OSError, ValueError, ImageCms.PyCMSError:
        return None


def apply_nclx_profile(samples: Array, white_level: int, primaries: int, transfer: int) -> UInt8Array:
    """Convert HDR or wide-gamut samples to 8-bit sRGB. Other samples are only scaled to 8 bits.

    Args:
        samples: Unsigned integers of shape (height, width, channels): gray or RGB, and optionally alpha.
        white_level: The maximum sample value.
        primaries: The H.273 code of the color primaries.
        transfer: The H.273 code of the transfer characteristics.
    """
    result = convert_to_uint8(samples, white_level)
    color_count = 3 if samples.shape[2] >= 3 else 1
    matrix = _MATRIX_BY_PRIMARIES.get(primaries) if color_count == 3 else None
    if not matrix and transfer not in (_LINEAR, _PQ, _HLG):
        return result
    table = _linearize(np.linspace(0, 1, white_level + 1), transfer).astype(np.float32)

    def compute_linear_srgb(block: Array) -> FloatArray:
        linear = table.take(block[..., :color_count], mode="clip")
        if transfer == _HLG:  # the system gamma of 1.2 on a 1,000-nit display
            luminance = linear @ np.array([0.2627, 0.678, 0.0593] if color_count == 3 else [1], np.float32)
            linear *= luminance[..., None] ** 0.2 * (1000 / _REFERENCE_WHITE_NITS)
        return np.asarray(cv2.transform(linear, np.array(matrix)) if matrix else linear)

    peak = float(np.quantile(compute_linear_srgb(samples[::8, ::8]), 0.999))
    levels = _linearize(np.linspace(0, 1, 256), transfer=0)
    encoding_table = np.interp(np.linspace(0, 1, 4096), levels, np.arange(256)).round().astype(np.uint8)
    result = result.copy()
    for top in range(0, len(samples), _STRIP_HEIGHT):
        linear = compute_linear_srgb(samples[top : top + _STRIP_HEIGHT])
        if transfer in HDR_TRANSFERS and peak > 1:
            linear = _compress_highlights(linear, peak)
        indices = (linear * 4095 + 0.5).astype(np.int32)
        result[top : top + _STRIP_HEIGHT, :, :color_count] = encoding_table.take(indices, mode="clip")
    return result


def _linearize(signal: FloatArray, transfer: int) -> FloatArray:
    """Invert the transfer function: PQ gives 1 at reference white; unknown codes are read as sRGB."""
    if transfer == _PQ:
        power = signal ** (1 / 78.84375)
        ratio = np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)
        return np.asarray(ratio ** (1 / 0.1593017578125) * 10_000 / _REFERENCE_WHITE_NITS)
    if transfer == _HLG:
        upper = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        return np.where(signal <= 0.5, signal**2 / 3, upper)
    if transfer == _LINEAR:
        return signal
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


def _compress_highlights(linear: FloatArray, peak: float) -> FloatArray:
    """Map `peak` to 1 with an extended Reinhard curve above the knee, which preserves hue."""
    headroom = 1 - _HIGHLIGHT_KNEE
    value = np.maximum(linear.max(axis=2, keepdims=True), _HIGHLIGHT_KNEE)
    excess, max_excess = (value - _HIGHLIGHT_KNEE) / headroom, (peak - _HIGHLIGHT_KNEE) / headroom
    compressed = _HIGHLIGHT_KNEE + headroom * excess * (1 + excess / max_excess**2) / (1 + excess)
    return np.asarray(linear * (compressed / value))
