import io

import imagecodecs
import numpy as np
import pillow_heif
import pytest
from PIL import Image

from tests.helpers import GRADIENT_IMAGE, compute_mean_error, encode_image, encode_wide_gamut_png
from traitface.imaging.io import read_image

SRGB_TO_BT2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]])
PQ, HLG = 16, 18


def encode_hdr(pixels, format, transfer, gain=1):
    """Encode sRGB pixels as ITU-R BT.2100 specifies, with white at `203 * gain` nits."""
    srgb = pixels / 255
    linear = np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)
    nits = linear @ SRGB_TO_BT2020.T * 203 * gain
    if transfer == PQ:
        power = (nits / 10_000) ** (2610 / 16384)
        signal = ((107 / 128 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)
    else:
        scene = nits / 1000 * (nits @ [0.2627, 0.678, 0.0593] / 1000)[..., None] ** (-1 / 6)
        upper = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
        signal = np.where(scene <= 1 / 12, np.sqrt(3 * scene), upper)
    if format == "AVIF":
        samples = np.round(signal * 1023).astype(np.uint16)
        return bytes(imagecodecs.avif_encode(samples, bitspersample=10, primaries=9, transfer=transfer))
    buffer = io.BytesIO()
    heif = pillow_heif.from_bytes("RGB;16", pixels.shape[1::-1], (signal * 65535).astype(np.uint16).tobytes())
    heif.save(
        buffer,
        quality=-1,
        chroma=444,
        color_primaries=9,
        transfer_characteristics=transfer,
        matrix_coefficients=9,
        full_range_flag=1,
    )
    return buffer.getvalue()


@pytest.mark.parametrize("format", ["HEIF", "AVIF"])
@pytest.mark.parametrize("transfer", [PQ, HLG])
def test_read_image_restores_srgb_when_file_is_hdr(format, transfer):
    assert (
        compute_mean_error(read_image(encode_hdr(GRADIENT_IMAGE, format, transfer)).pixels, GRADIENT_IMAGE)
        < 2
    )


def test_read_image_keeps_highlight_detail_when_hdr_exceeds_reference_white():
    ramp = np.tile(np.arange(256.0)[:, None], (16, 1, 3))
    row = read_image(encode_hdr(ramp, "AVIF", PQ, gain=4)).pixels[8, :, 1].astype(int)
    assert (np.diff(row[128::24]) > 2).all()


def test_read_image_converts_to_srgb_when_profile_is_wide_gamut():
    content = encode_wide_gamut_png(Image.fromarray(GRADIENT_IMAGE))
    unconverted = Image.open(io.BytesIO(content))
    assert compute_mean_error(np.asarray(unconverted), GRADIENT_IMAGE) > 10
    for format in ("PNG", "JPEG", "TIFF", "HEIF", "AVIF"):
        content = encode_image(unconverted, format, icc_profile=unconverted.info["icc_profile"])
        assert compute_mean_error(read_image(content).pixels, GRADIENT_IMAGE) < 4


@pytest.mark.parametrize("format", ["PNG", "TIFF"])
@pytest.mark.parametrize("factor", [16, 257])
def test_read_image_keeps_tones_when_gray_has_12_or_16_bits(format, factor):
    gray = GRADIENT_IMAGE[..., 0]
    content = encode_image(Image.fromarray(gray * np.uint16(factor)), format)
    assert compute_mean_error(read_image(content).pixels[..., 1], gray) < 1


@pytest.mark.parametrize("format", ["PNG", "TIFF", "AVIF", "HEIF"])
def test_read_image_composites_on_white_when_image_is_transparent(format):
    assert read_image(encode_image(Image.new("RGBA", (64, 64)), format)).pixels.min() > 250


def test_read_image_ignores_hot_pixel_when_scaling_16_bit_gray(hopper_image):
    gray = np.asarray(Image.open(hopper_image).convert("L"))
    gray_16_bit = gray * np.uint16(16)
    gray_16_bit[0, 0] = 65535
    assert np.array_equal(read_image(Image.fromarray(gray_16_bit)).pixels[1:, :, 0], gray[1:])
