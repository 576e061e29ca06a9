"""Every format and variant gives the clean image's result through the library, the command and the API."""

import imagecodecs
import numpy as np
import pytest
from PIL import Image

from tests.helpers import encode_dng, encode_image, encode_tiff, encode_wide_gamut_png, make_orientation_exif
from tests.server.helpers import open_client


def encode_scene(image):
    scene = Image.new("RGB", (4001, 3001), "olive")
    scene.paste(image.resize((256, 300)), (2900, 400))
    return encode_image(scene.transpose(Image.Transpose.ROTATE_90), "JPEG", exif=make_orientation_exif(6))


ENCODERS = {
    "progressive": lambda image: encode_image(image, "JPEG", progressive=True),
    "cmyk": lambda image: encode_image(image.convert("CMYK"), "JPEG"),
    "no end marker": lambda image: encode_image(image, "JPEG")[:-2],
    "mpo": lambda image: encode_image(image, "MPO", save_all=True, append_images=[image.resize((9, 9))]),
    "alpha": lambda image: encode_image(image.convert("RGBA"), "PNG"),
    "16-bit": lambda image: encode_image(
        Image.fromarray(np.asarray(image.convert("L")) * np.uint16(257)), "PNG"
    ),
    **{name: lambda image, name=name: encode_image(image, name) for name in ("WEBP", "TIFF", "BMP", "GIF")},
    "AVIF": lambda image: encode_image(image, "AVIF", speed=10),
    "HEIF": lambda image: encode_image(image, "HEIF", enc_params={"preset": "ultrafast"}),
    "JXL": lambda image: bytes(imagecodecs.jpegxl_encode(np.asarray(image), effort=1)),
    "DNG": encode_dng,
    "float": lambda image: encode_tiff(np.asarray(image, np.float32) / 255),
    "second page": lambda image: encode_tiff(np.zeros((50, 50), np.uint8), image),
    "wide gamut": encode_wide_gamut_png,
    "corrupt profile": lambda image: encode_image(image, "JPEG", icc_profile=b"nonsense" * 40),
    "corrupt exif": lambda image: encode_image(image, "JPEG", exif=b"Exif\0\0II*\0\x08\0\0\0\x05\0\x12"),
    **{
        f"untagged {angle}": lambda image, angle=angle: encode_image(image.rotate(angle, expand=True), "PNG")
        for angle in (90, 180, 270)
    },
    "50 megapixels": lambda image: encode_image(image.resize((6528, 7650), Image.Resampling.NEAREST), "JPEG"),
    "scene": encode_scene,
    "tight crop": lambda image: encode_image(image.crop((175, 130, 355, 325)), "PNG"),
}


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize("variant", ENCODERS)
def test_verify_matches_clean_image_when_encoding_differs(
    variant, default_model, run_cli, server_url, hopper_image, hopper_pixels, composite_image, tmp_path
):
    path = tmp_path / "[Zoë] 写真 1.JPG"
    path.write_bytes(ENCODERS[variant](Image.fromarray(hopper_pixels)))
    result = default_model.verify(path, hopper_image)
    assert result.verdict == "same" and result.score > 0.6
    assert default_model.verify(path, composite_image).log10_lr < 0
    assert run_cli("verify", path, hopper_image).exit_code == 0
    uploads = {"a": (path.name, path.read_bytes()), "b": hopper_image.read_bytes()}
    with open_client(server_url) as client:
        assert client.post("/api/verify", files=uploads).json()["score"] == result.score


def test_describe_returns_full_size_upright_box_when_jpeg_is_large_and_rotated(default_model, hopper_pixels):
    (face,) = default_model.describe(hopper_pixels)
    (small_face,) = default_model.describe(encode_scene(Image.fromarray(hopper_pixels)))
    assert small_face.box.center == pytest.approx(np.array(face.box.center) / 2 + (2900, 400), abs=5)
