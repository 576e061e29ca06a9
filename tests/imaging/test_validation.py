import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from tests.helpers import GRADIENT_IMAGE, encode_image, encode_tiff
from traitface import PhotoError, SettingError
from traitface.imaging import validation
from traitface.imaging.io import read_image

GRADIENT = Image.fromarray(GRADIENT_IMAGE)


def make_png_header(width, height):
    png = bytearray(encode_image(GRADIENT, "PNG"))
    png[16:24] = struct.pack(">II", width, height)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    return png


@pytest.mark.parametrize(
    ("size", "limit"), [((16_000, 16_000), "250 megapixels"), ((50_000_000, 2), "65,535 a side")]
)
def test_read_image_refuses_from_header_when_over_limit(size, limit):
    with pytest.raises(
        PhotoError, match=f"^scan: {size[0]} by {size[1]} pixels is over the limit of {limit}"
    ):
        read_image(make_png_header(*size), "scan")


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "BMP", "GIF", "WEBP", "AVIF", "HEIF"])
def test_read_image_applies_same_limit_to_every_format(format, monkeypatch):
    monkeypatch.setattr(validation, "DEFAULT_MAX_MEGAPIXELS", 0.002)
    with pytest.raises(PhotoError, match="60 by 40 pixels is over the limit"):
        read_image(encode_image(GRADIENT, format))


def test_read_image_refuses_file_when_over_400_megabytes(tmp_path):
    with (tmp_path / "a.jpg").open("wb") as file:
        file.truncate(400_000_001)
    with pytest.raises(PhotoError, match="limit of 400 MB"):
        read_image(tmp_path / "a.jpg")


def test_read_image_refuses_tiff_when_over_page_limit(monkeypatch):
    monkeypatch.setattr(validation, "MAX_PAGES", 2)
    with pytest.raises(PhotoError, match="limit of 2 pages"):
        read_image(encode_tiff(*[GRADIENT_IMAGE] * 3))


def test_read_image_uses_limit_from_environment(monkeypatch):
    monkeypatch.setenv("TRAITFACE_MAX_MEGAPIXELS", "1")
    assert read_image(np.zeros((1000, 1000, 3), np.uint8)).width == 1000
    with pytest.raises(PhotoError, match=r"1001 by 1000 pixels .* 1 megapixels"):
        read_image(np.zeros((1000, 1001, 3), np.uint8))
    monkeypatch.setenv("TRAITFACE_MAX_MEGAPIXELS", "300")
    with pytest.raises(PhotoError, match="cannot be read"):  # raised by the decoder, after the limit check
        read_image(make_png_header(17_000, 17_000))


@pytest.mark.parametrize("text", ["0", "-5", "many", "1.5"])
def test_read_image_raises_setting_error_when_limit_is_invalid(text, monkeypatch, hopper_image):
    monkeypatch.setenv("TRAITFACE_MAX_MEGAPIXELS", text)
    with pytest.raises(SettingError, match="whole number"):
        read_image(hopper_image)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("format", ["JPEG", "PNG", "AVIF", "HEIF", "TIFF"])
def test_read_image_obeys_pillow_limit_only_when_host_changed_it(format, monkeypatch):
    content = encode_image(GRADIENT, format)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    with pytest.raises(PhotoError, match=r"PIL\.Image\.MAX_IMAGE_PIXELS"):
        read_image(content)
    monkeypatch.setattr(validation, "_PILLOW_DEFAULT_LIMIT", 1000)
    assert read_image(content).width == GRADIENT.width
