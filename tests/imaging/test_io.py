import base64
import io
import itertools
import subprocess
import sys
import traceback

import numpy as np
import pytest
from PIL import Image, ImageOps

from tests.helpers import GRADIENT_IMAGE, compute_mean_error, encode_image, make_orientation_exif
from traitface import PhotoError, SettingError
from traitface.imaging import pyramid
from traitface.imaging.io import read_image

GRADIENT = Image.fromarray(GRADIENT_IMAGE)


def test_read_image_returns_same_pixels_for_every_source_type(hopper_image, hopper_pixels):
    with hopper_image.open("rb") as file, Image.open(hopper_image) as image:
        for source in (str(hopper_image), hopper_image.read_bytes(), file, image, hopper_pixels):
            assert np.array_equal(read_image(source).pixels, hopper_pixels)


def test_read_image_swaps_only_array_channels_when_order_is_bgr():
    for source in (GRADIENT_IMAGE[..., ::-1], GRADIENT, encode_image(GRADIENT, "PNG")):
        assert np.array_equal(read_image(source, channel_order="bgr").pixels, GRADIENT_IMAGE)
    with pytest.raises(SettingError, match="channel_order"):
        read_image(GRADIENT_IMAGE, channel_order="grb")


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_read_image_applies_orientation_like_pillow(format, orientation):
    content = encode_image(GRADIENT, format, exif=make_orientation_exif(orientation))
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    assert expected.size == ((40, 60) if orientation > 4 else (60, 40))
    for source in (content, Image.open(io.BytesIO(content))):
        assert compute_mean_error(read_image(source).pixels, expected) < 1


@pytest.mark.parametrize("format", ["JPEG", "WEBP"])
def test_read_image_applies_orientation_when_only_xmp_has_it(format):
    content = encode_image(GRADIENT.rotate(90, expand=True), format, xmp=b'tiff:Orientation="6"')
    assert compute_mean_error(read_image(content).pixels, GRADIENT_IMAGE) < 3


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_read_image_decodes_pixels_when_exif_is_corrupt(format):
    for offset, value in itertools.product(range(6, 32), (0, 1, 2, 5, 7, 10, 12, 255)):
        exif = bytearray(make_orientation_exif(6))
        exif[offset] = value
        assert read_image(encode_image(GRADIENT, format, exif=bytes(exif))).pixels.size == GRADIENT_IMAGE.size


@pytest.mark.parametrize("orientation", range(1, 9))
def test_read_image_decodes_half_size_first_when_jpeg_is_large(orientation, monkeypatch):
    content = encode_image(GRADIENT.crop((0, 0, 59, 39)), "JPEG", exif=make_orientation_exif(orientation))
    expected = read_image(content).pixels
    monkeypatch.setattr(pyramid, "MAX_WORKING_PIXELS", 1000)
    actual = read_image(content).pyramid
    assert (actual.height, actual.width) == expected.shape[:2] and [*actual._levels] == [1]
    assert compute_mean_error(actual.get_level(1), Image.fromarray(expected).reduce(2)) < 4
    assert np.array_equal(actual.get_level(0), expected)


@pytest.mark.parametrize(
    ("content", "cause"), [(b"", "empty"), (b"hello", "not a photograph"), (None, "no such file")]
)
def test_read_image_names_file_and_cause_when_unreadable(tmp_path, content, cause):
    path = tmp_path / "holiday.jpg"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(PhotoError, match=f"holiday.jpg: .*{cause}"):
        read_image(path)


@pytest.mark.parametrize("prefix", ["", "data:image/jpeg;base64,"])
@pytest.mark.parametrize("encode", [base64.b64encode, base64.encodebytes])
def test_read_image_echoes_only_prefix_when_path_is_base64(prefix, encode, hopper_image):
    text = prefix + encode(hopper_image.read_bytes()).decode()
    with pytest.raises(PhotoError) as caught:
        read_image(text)
    assert len(str(caught.value)) < 200
    assert text[-50:-10] not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        *(
            (array, r"expected a uint8 RGB array of shape \(height, width, 3\), got")
            for array in (GRADIENT_IMAGE / 255, GRADIENT_IMAGE[..., 0], GRADIENT_IMAGE.T, GRADIENT_IMAGE[:0])
        ),
        ((GRADIENT_IMAGE > 100).astype(np.uint8), "expected values from 0 to 255"),
        (Image.new("RGB", (0, 5)), "no pixels"),
        (5, "expected a path"),
    ],
)
def test_read_image_raises_when_source_in_memory_is_invalid(source, cause):
    with pytest.raises(PhotoError, match=cause):
        read_image(source)


def test_library_leaves_warnings_pillow_and_allocator_unchanged(tmp_path, hopper_pixels):
    for format in ("JPEG", "HEIF", "TIFF", "AVIF"):
        Image.fromarray(hopper_pixels).reduce(4).save(tmp_path / format, format)
    program = """
import ctypes, pathlib, sys, warnings, numpy
from PIL import Image
Image.init()
def get_state():
    return list(warnings.filters), Image.MAX_IMAGE_PIXELS, Image.core.get_blocks_max(), set(Image.OPEN)
symbols, before = [], get_state()
sys.addaudithook(lambda event, arguments: event == "ctypes.dlsym" and symbols.append(arguments[1]))
import traitface
assert all(photo.faces for photo in traitface.describe_all(pathlib.Path(sys.argv[1]).iterdir()))
assert get_state() == before and "mallopt" not in symbols
"""
    subprocess.run([sys.executable, "-c", program, tmp_path], check=True)
