import base64
import io
import struct
from pathlib import Path

import numpy as np
import pillow_heif
import pyarrow.parquet as pq
import tifffile
from PIL import Image, ImageCms

from traitface.imaging.io import read_image

pillow_heif.register_heif_opener()  # for writing test files

DATA_DIRECTORY = Path(__file__).parent / "data"
GRADIENT_IMAGE = np.dstack(np.broadcast_arrays(*np.ogrid[0:240:6, 0:240:4], 90)).astype(np.uint8)


def encode_image(image, format, **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def make_orientation_exif(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif.tobytes()


def encode_tiff(*pages, **options):
    buffer = io.BytesIO()
    with tifffile.TiffWriter(buffer) as writer:
        for page in pages:
            writer.write(
                np.asarray(page), **{"photometric": "rgb" if np.ndim(page) == 3 else None, **options}
            )
    return buffer.getvalue()


def encode_dng(pixels, orientation=1):
    """Write sRGB pixels as Bayer sensor data in a SubIFD, after a black thumbnail."""
    linear = (np.asarray(pixels) / 255) ** 2.2 * 65535
    rows, columns = np.indices(linear.shape[:2])
    mosaic = linear[rows, columns, rows % 2 + columns % 2].astype(np.uint16)
    xyz_to_srgb = (3241, -1537, -499, -969, 1876, 42, 56, -204, 1057)
    file_tags = [
        (274, "H", 1, orientation),
        (50706, "B", 4, (1, 4, 0, 0)),
        (50721, "2i", 9, [part for value in xyz_to_srgb for part in (value, 1000)]),
        (50728, "2I", 3, (1,) * 6),
    ]
    buffer = io.BytesIO()
    with tifffile.TiffWriter(buffer) as writer:
        writer.write(np.zeros((24, 32, 3), np.uint8), subfiletype=1, subifds=1, extratags=file_tags)
        writer.write(
            mosaic, photometric="cfa", extratags=[(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2))]
        )
    return buffer.getvalue()


def encode_wide_gamut_png(image):
    """Convert to an ICC profile that has sRGB's tone curves and ProPhoto's primaries."""
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB"))
    profile = bytearray(srgb.tobytes())
    primaries = {b"rXYZ": (0.7977, 0.288, 0), b"gXYZ": (0.1352, 0.7119, 0), b"bXYZ": (0.0313, 0, 0.8249)}
    for tag, values in primaries.items():
        (start,) = struct.unpack_from(">I", profile, profile.index(tag, 128) + 4)
        struct.pack_into(">3i", profile, start + 8, *(round(value * 65536) for value in values))
    converted = ImageCms.profileToProfile(image, srgb, io.BytesIO(profile))
    return encode_image(converted, "PNG", icc_profile=bytes(profile))


def compute_mean_error(actual, expected):
    assert actual.shape == np.shape(expected)
    return np.abs(actual - np.asarray(expected, float)).mean()


def decode_data_uri(data_uri):
    return read_image(base64.b64decode(data_uri.partition(",")[2])).pixels


def read_index_faces(index):
    return (
        pq.read_table(index)
        .drop_columns("file_signature")
        .sort_by([("path", "ascending"), ("number", "ascending")])
    )
