"""Measure the time and peak memory of `traitface describe` on large files without faces. Needs GNU time."""

import argparse
import math
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import imagecodecs
import numpy as np
import pillow_heif
from PIL import Image, ImageChops

SAVE_OPTIONS = {
    "baseline.jpg": {"quality": 92},
    "progressive.jpg": {"quality": 92, "progressive": True},
    "rgb.png": {"compress_level": 1},
    "lzw.tif": {"compression": "tiff_lzw"},
    "lossy.webp": {"method": 0},
    "tiled.heic": {"quality": 50, "tile_size": 512, "enc_params": {"preset": "ultrafast"}},
    "rgb.avif": {"speed": 10},
    "lossy.jxl": {"effort": 1, "level": 90},
}


def make_scene(megapixels):
    """Enlarge a landscape and add noise, because a smooth image decodes much faster than a camera's."""
    width = math.isqrt(megapixels * 1_500_000) // 8 * 8
    size = (width, megapixels * 10**6 // width // 8 * 8)
    noise = np.random.default_rng(0).standard_normal(size[::-1], np.float32) * 3 + 128
    landscape = Image.open(distribution("scikit-learn").locate_file("sklearn/datasets/images/china.jpg"))
    enlarged = landscape.resize(size, Image.Resampling.BILINEAR)
    return ImageChops.add(enlarged, Image.fromarray(noise.astype(np.uint8)).convert("RGB"), offset=-128)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="where the files are created and kept")
    parser.add_argument("--megapixels", type=int, default=100)
    parser.add_argument("--files", nargs="+", choices=SAVE_OPTIONS, default=[*SAVE_OPTIONS])
    arguments = parser.parse_args()
    pillow_heif.register_heif_opener()
    arguments.directory.mkdir(exist_ok=True)
    scene = make_scene(arguments.megapixels)
    for name in arguments.files:
        path = arguments.directory / f"{arguments.megapixels}-{name}"
        if not path.exists() and path.suffix == ".jxl":
            path.write_bytes(imagecodecs.jpegxl_encode(np.asarray(scene), **SAVE_OPTIONS[name]))
        elif not path.exists():
            scene.save(path, **SAVE_OPTIONS[name])
        command = [
            "time",
            "--quiet",
            "--format=%U %S %M",
            sys.executable,
            "-m",
            "traitface",
            "describe",
            path,
        ]
        message, usage = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
        assert message.endswith("no face found"), message
        user_seconds, system_seconds, kibibytes = map(float, usage.split())
        print(
            f"{path.name:20} {user_seconds + system_seconds:4.1f} CPU s {kibibytes * 1024e-6:5.0f} MB",
            flush=True,
        )


if __name__ == "__main__":
    main()
