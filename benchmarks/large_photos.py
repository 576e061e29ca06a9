"""Make 12-megapixel JPEGs for `peers.py`: enlarged scenes, with noise for a realistic file size."""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageChops, ImageOps

from traitface.datasets.directories import list_images

IMAGE_COUNT, IMAGE_SIZE = 300, (4000, 3000)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene_directory", type=Path)
    parser.add_argument("output_directory", type=Path)
    arguments = parser.parse_args()
    arguments.output_directory.mkdir()
    noise = np.random.default_rng(0).normal(128, 3, IMAGE_SIZE[::-1]).astype(np.uint8)
    noise_image = Image.fromarray(noise).convert("RGB")
    for index, path in enumerate(list_images(arguments.scene_directory)[::11][:IMAGE_COUNT]):
        scene = ImageOps.pad(Image.open(path).convert("RGB"), IMAGE_SIZE, Image.Resampling.BILINEAR, "gray")
        ImageChops.add(scene, noise_image, offset=-128).save(
            arguments.output_directory / f"{index}.jpg", quality=92
        )


if __name__ == "__main__":
    main()
