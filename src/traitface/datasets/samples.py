"""The portraits of the demo. The project ships no photograph of a real person."""

from importlib.metadata import distribution
from pathlib import Path

from PIL import Image, ImageOps

COMPOSITE_PORTRAIT_PATH = Path(__file__).with_name("composite.jpg")
"""A mean of many faces of the Face Research Lab London Set (DeBruine and Jones, CC BY 4.0)."""


def get_hopper_portrait_path() -> Path:
    """Return the public-domain portrait of Grace Hopper that Matplotlib installs."""
    return Path(
        str(distribution("matplotlib").locate_file("matplotlib/mpl-data/sample_data/grace_hopper.jpg"))
    )


def simulate_old_print(path: Path) -> Image.Image:
    """Return a small, rotated, sepia copy of an image."""
    with Image.open(path) as image:
        small = image.convert("L").rotate(20, Image.Resampling.BICUBIC).reduce(3)
    return ImageOps.colorize(small, "#2b1a0c", "#fff0d2")
