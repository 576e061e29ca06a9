import io

import imagecodecs
import numpy as np
import pytest
import rawpy
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.helpers import (
    GRADIENT_IMAGE,
    compute_mean_error,
    encode_dng,
    encode_image,
    encode_tiff,
    encode_wide_gamut_png,
    make_orientation_exif,
)
from traitface import PhotoError
from traitface.imaging import pyramid
from traitface.imaging.decoders import open_pages
from traitface.imaging.io import read_image

GRADIENT = Image.fromarray(GRADIENT_IMAGE)
GRAY = GRADIENT_IMAGE[..., 0]
JPEG = encode_image(GRADIENT, "JPEG")


def encode_tiff_with_thumbnail(in_subifd, **thumbnail_options):
    buffer = io.BytesIO()
    with tifffile.TiffWriter(buffer) as writer:
        writer.write(GRADIENT_IMAGE[::4, ::4], subfiletype=1, subifds=int(in_subifd), **thumbnail_options)
        writer.write(GRADIENT_IMAGE)
    return buffer.getvalue()


def encode_jpeg_xl(samples, **options):
    return bytes(imagecodecs.jpegxl_encode(np.asarray(samples), **options))


FILES = {
    **{
        f"{format} {mode}": encode_image(GRADIENT.convert(mode), format)
        for format, modes in {
            "JPEG": "RGB CMYK",
            "PNG": "RGB RGBA",
            "WEBP": "RGB",
            "AVIF": "RGB RGBA",
            "HEIF": "RGB RGBA",
            "BMP": "RGB",
            "PPM": "RGB",
            "TIFF": "RGB RGBA CMYK YCbCr LAB",
        }.items()
        for mode in modes.split()
    },
    **{
        f"TIFF {compression}": encode_image(GRADIENT, "TIFF", compression=compression)
        for compression in ("tiff_lzw", "packbits", "jpeg")
    },
    "TIFF JPEG YCbCr": encode_tiff(GRADIENT_IMAGE, compression="jpeg"),
    "TIFF tiled": encode_tiff(GRADIENT_IMAGE, tile=(16, 16), compression="zlib"),
    "TIFF planar": encode_tiff(np.moveaxis(GRADIENT_IMAGE, 2, 0), photometric="rgb", planarconfig="separate"),
    "TIFF 16-bit": encode_tiff(GRADIENT_IMAGE * np.uint16(257)),
    "TIFF float16": encode_tiff((GRADIENT_IMAGE / 255).astype(np.float16)),
    "TIFF float32": encode_tiff((GRADIENT_IMAGE / 255).astype(np.float32), compression="zlib", predictor=3),
    "TIFF float64 to 255": encode_tiff(GRADIENT_IMAGE.astype(float)),
    "TIFF after thumbnail": encode_tiff_with_thumbnail(False),
    "TIFF in SubIFD": encode_tiff_with_thumbnail(True, extratags=[(50706, "B", 4, (1, 4, 0, 0))]),
    "JPEG without end marker": JPEG[:-2],
    "progressive JPEG without end marker": encode_image(GRADIENT, "JPEG", progressive=True)[:-2],
    "JPEG with trailer": JPEG + bytes(4096),
    "JPEG with bytes between segments": JPEG.replace(b"\xff\xdb", b"\0\1\xff\xff\xdb", 1),
    "JPEG with bytes before end marker": JPEG[:-2] + bytes(50) + JPEG[-2:],
    "JXL RGB": encode_jpeg_xl(GRADIENT, level=95),
    "JXL RGBA": encode_jpeg_xl(GRADIENT.convert("RGBA")),
    "JXL 10-bit": encode_jpeg_xl(GRADIENT_IMAGE * np.uint16(4), bitspersample=10),
    "JXL linear float": encode_jpeg_xl((GRADIENT_IMAGE / np.float32(255)) ** 2.2),
    "JXL animation": encode_jpeg_xl([GRADIENT_IMAGE, 255 - GRADIENT_IMAGE]),
    "JXL with extra channels": encode_jpeg_xl(
        np.dstack([GRADIENT_IMAGE, GRAY, GRAY]), photometric="rgb", hasalpha=False
    ),
    "JPEG in JXL": bytes(imagecodecs.jpegxl_encode_jpeg(JPEG)),
    "HEIF with corrupt item type": encode_image(GRADIENT, "HEIF", exif=Image.Exif().tobytes()).replace(
        b"Exif", b"\xffxif", 1
    ),
}


@pytest.mark.parametrize("variant", FILES)
def test_read_image_returns_original_pixels_for_variant(variant, capfd):
    image = read_image(FILES[variant])
    assert compute_mean_error(image.pixels, GRADIENT_IMAGE) < 3 and image.page_count == 1
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("mode", "format", "options"),
    [
        ("P", "TIFF", {}),
        ("P", "GIF", {}),
        ("1", "TIFF", {"compression": "group4"}),
        ("LA", "TIFF", {}),
        ("L", "JPEG", {}),
        ("L", "HEIF", {}),
        ("L", "AVIF", {}),
    ],
)
def test_read_image_matches_pillow_when_mode_is_palette_or_gray(mode, format, options):
    content = encode_image(GRADIENT.convert(mode), format, **options)
    assert compute_mean_error(read_image(content).pixels, Image.open(io.BytesIO(content)).convert("RGB")) < 1


@pytest.mark.parametrize("white", [np.uint8(255), np.uint16(65535), np.float32(1)])
def test_read_image_inverts_tiff_when_zero_is_white(white):
    content = encode_tiff((white * (1 - GRAY / 255)).astype(white.dtype), photometric="miniswhite")
    assert np.abs(read_image(content).pixels[..., 1] - GRAY.astype(int)).max() <= 1


def test_get_page_decodes_each_page_of_tiff():
    image = read_image(encode_tiff(GRAY, GRADIENT_IMAGE[:20]))
    assert image.page_count == 2 and np.array_equal(image.get_page(1).pixels[..., 0], GRAY)
    assert np.array_equal(image.get_page(2).pixels, GRADIENT_IMAGE[:20])
    with pytest.raises(PhotoError, match="no page 3"):
        image.get_page(3)


@pytest.mark.parametrize("max_working_pixels", [1000, 10**7])
def test_read_image_develops_upright_sensor_data_when_file_is_raw(
    max_working_pixels, hopper_pixels, monkeypatch
):
    monkeypatch.setattr(pyramid, "MAX_WORKING_PIXELS", max_working_pixels)
    image = read_image(encode_dng(np.rot90(hopper_pixels), orientation=6))
    assert (image.width, image.height) == (512, 600)
    assert compute_mean_error(image.pixels, hopper_pixels) < 8


@pytest.mark.parametrize("preview_reduction", [2, 4])
def test_read_image_accepts_only_large_preview_when_raw_compression_is_unsupported(
    preview_reduction, hopper_pixels, monkeypatch
):
    class UnsupportedRaw(rawpy.RawPy):
        def postprocess(self, **options):
            raise rawpy.LibRawFileUnsupportedError

        def extract_thumb(self):
            preview = Image.fromarray(hopper_pixels).reduce(preview_reduction)
            return rawpy.Thumbnail(rawpy.ThumbFormat.JPEG, encode_image(preview, "JPEG"))

    raw = UnsupportedRaw()
    monkeypatch.setattr(rawpy, "imread", lambda file: raw.open_buffer(file) or raw)
    if preview_reduction == 2:
        assert compute_mean_error(read_image(encode_dng(hopper_pixels)).pixels, hopper_pixels) < 8
    else:
        with pytest.raises(PhotoError, match="unsupported format: camera RAW"):
            read_image(encode_dng(hopper_pixels))


def test_read_image_refuses_thumbnail_when_raw_has_no_readable_sensor_data(tmp_path):
    (tmp_path / "a.NEF").write_bytes(FILES["TIFF RGB"])
    with pytest.raises(PhotoError, match="unsupported format: camera RAW"):
        read_image(tmp_path / "a.NEF")


@pytest.mark.parametrize("size", [(8, 8), (64, 48), (256, 16), (61, 37), (640, 360), (9000, 2), (2, 9000)])
@pytest.mark.parametrize("use_container", [False, True])
def test_open_pages_reads_jpeg_xl_size_without_decoding(size, use_container, monkeypatch):
    content = encode_jpeg_xl(Image.new("RGB", size), effort=1, usecontainer=use_container)
    monkeypatch.setattr(imagecodecs, "jpegxl_decode", None)
    assert open_pages(content)[0].size == size


@pytest.mark.parametrize("orientation", range(1, 9))
def test_read_image_applies_orientation_of_jpeg_xl(orientation):
    jpeg = encode_image(GRADIENT, "JPEG", exif=make_orientation_exif(orientation))
    pixels = read_image(bytes(imagecodecs.jpegxl_encode_jpeg(jpeg))).pixels
    assert compute_mean_error(pixels, read_image(jpeg).pixels) < 1


@pytest.mark.parametrize("lossless", [False, True])
def test_read_image_applies_icc_profile_of_jpeg_xl(lossless):
    wide_gamut = Image.open(io.BytesIO(encode_wide_gamut_png(GRADIENT)))
    content = encode_jpeg_xl(wide_gamut, iccprofile=wide_gamut.info["icc_profile"], lossless=lossless)
    assert compute_mean_error(read_image(content).pixels, GRADIENT_IMAGE) < 3


def test_read_image_returns_gray_pixels_when_jpeg_xl_is_gray():
    assert compute_mean_error(read_image(encode_jpeg_xl(GRAY)).pixels[..., 0], GRAY) < 1


@pytest.mark.parametrize(
    ("content", "name"),
    [
        *((encode_image(GRADIENT, format), format) for format in ("PDF", "ICO", "QOI")),
        (encode_image(GRADIENT, "JPEG2000"), "JPEG 2000"),
        (encode_image(GRADIENT, "EPS"), "PostScript"),
        (b"8BPS\0\1" + bytes(99), "Photoshop"),
        (b"\0\0\0\x18ftypmp42" + bytes(99), "video"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_read_image_names_format_when_unsupported(content, name):
    with pytest.raises(PhotoError, match=f"unsupported format: {name};"):
        read_image(content)


@pytest.mark.parametrize("variant", [name for name in FILES if name.endswith(" RGB")] + ["TIFF tiled"])
@pytest.mark.parametrize("fraction", [0.5, 0.7])
def test_read_image_raises_silently_when_file_is_truncated(variant, fraction, capfd):
    with pytest.raises(PhotoError, match=r"^scan: cannot be read"):
        read_image(FILES[variant][: int(fraction * len(FILES[variant]))], "scan")
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("is_zero_filled", [False, True])
def test_read_image_reports_truncation_when_jpeg_lacks_scan_data(progressive, is_zero_filled, hopper_pixels):
    content = encode_image(Image.fromarray(hopper_pixels), "JPEG", progressive=progressive)
    with pytest.raises(PhotoError, match="truncated"):
        read_image(content[:20_000].ljust(len(content) * is_zero_filled, b"\0"))


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.sampled_from([*FILES]), st.floats(0, 0.99), st.binary(min_size=1, max_size=4))
def test_read_image_decodes_or_raises_photo_error_when_bytes_are_corrupt(variant, position, noise):
    content = bytearray(FILES[variant])
    start = int(position * len(content))
    content[start : start + len(noise)] = noise
    try:
        assert read_image(content, "upload").pixels.shape[2] == 3
    except PhotoError as error:
        assert error.source == "upload"
