"""Make the demo's composite portrait: the mean of aligned, smiling female faces of the London Set."""

import argparse
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageFilter

import traitface
from traitface.alignment.crops import CropSpec
from traitface.alignment.transforms import estimate_affine_transform
from traitface.imaging.io import read_image

PORTRAIT_CROP = CropSpec(-44, -48, 320, 320, pixel_size=0.625)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image_directory", type=Path, help="smiling_front of the London Set")
    parser.add_argument("output_path", type=Path)
    arguments = parser.parse_args()
    crops = []
    for path in sorted(arguments.image_directory.glob("*.jpg")):
        image = read_image(path)
        face = max(traitface.describe(image, sensitive=True), key=lambda face: face.box.area)
        if face.attributes["Male"] < 0:
            transform = estimate_affine_transform(np.array(face.points))
            crops.append(image.convert_to_srgb(PORTRAIT_CROP.warp_crop(image.pyramid, transform)))
    mean = Image.fromarray(cv2.convertScaleAbs(np.mean(crops, axis=0)))
    mean.filter(ImageFilter.UnsharpMask(2.5, 150, 0)).save(arguments.output_path, quality=92)
    print(f"averaged {len(crops)} faces")


if __name__ == "__main__":
    main()
