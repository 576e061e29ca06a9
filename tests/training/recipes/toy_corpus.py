"""A miniature training corpus in the public data sets' layouts, with random labels."""

import zlib
from itertools import count, cycle, islice

import numpy as np
from PIL import Image

from traitface.fitting.splits import is_held_out
from traitface.training.pseudo_labels.prompts import ATTRIBUTE_PROMPTS
from traitface.traits.catalog import ATTRIBUTE_CATALOG

PINS_PEOPLE = ("Zac Efron", "Zendaya")

_AGES = ("0-2", "3-9", "20-29", "40-49", "60-69")
_RACES = ("East Asian", "Black", "Indian", "White")
_CELEBA_COLUMNS = [
    *(name.replace(" ", "_") for name in ATTRIBUTE_CATALOG if name not in {*ATTRIBUTE_PROMPTS, "Eyes Open"}),
    *"Narrow_Eyes Arched_Eyebrows Bushy_Eyebrows Pointy_Nose Big_Nose Mouth_Slightly_Open Attractive".split(),
]


def embed_name(name):
    return np.random.default_rng(zlib.crc32(name.encode())).standard_normal(8)


class FakeSiglipEncoder:
    """Random embeddings, on which an attribute's prompt pairs all agree."""

    def __init__(self, device):
        pass

    def embed_texts(self, texts):
        return np.resize([1, -1], (len(texts), 1)) * embed_name(texts[0])

    def embed_images(self, paths, cache_path):
        return np.array([embed_name(path.name) for path in paths])


def write_toy_corpus(root, images_by_identity):
    """Fill `root` with copies of the given faces, every second one with a color gradient."""
    rng, numbers = np.random.default_rng(0), count()
    identities = cycle(images_by_identity.values())

    def write_images(directory, image_count):
        (root / directory).mkdir(parents=True, exist_ok=True)
        names = []
        for source in next(identities)[:image_count]:
            number = next(numbers)
            pixels = np.array(Image.open(source).convert("RGB").resize((110, 134)))
            if number % 2:
                pixels[..., 2] = pixels[..., 2] * np.linspace(0.5, 1, 110)
            names.append(f"{number}.png")
            Image.fromarray(pixels).save(root / directory / names[-1], compress_level=0)
        return names

    celeba_ids = [
        index
        for held_out, size in ((False, 5), (True, 8))
        for index in islice((index for index in count() if is_held_out(f"CelebA {index}") == held_out), size)
    ]
    celeba = {name: index for index in celeba_ids for name in write_images("celeba/img_align_celeba", 6)}
    rows = [" ".join([name, *rng.choice(["1", "-1"], len(_CELEBA_COLUMNS))]) for name in celeba]
    (root / "celeba/list_attr_celeba.txt").write_text("\n".join(["0", " ".join(_CELEBA_COLUMNS), *rows]))
    (root / "celeba/identity_CelebA.txt").write_text("\n".join(f"{name} {celeba[name]}" for name in celeba))
    for split, identity_count in (("train", 7), ("val", 2)):
        names = [name for _ in range(identity_count) for name in write_images(f"fairface/{split}", 10)]
        names.sort(key=lambda name: is_held_out(f"{split}/{name}"))  # both splits then get every label
        labels = zip(names, cycle(_AGES), cycle(("Male", "Female", "Male")), cycle(_RACES))
        rows = [f"{split}/{','.join(row)}" for row in labels]
        (root / f"fairface/fairface_label_{split}.csv").write_text("\n".join(["file,age,gender,race", *rows]))
    for name in PINS_PEOPLE:
        write_images(f"pins/pins_{name}", 10)
    for directory in ("rof/neutral/ada", "rof/masked/ada", "rof/sunglasses/ada", "vggface2/n1", "cew"):
        write_images(directory, 10 if directory == "cew" else 2)
    family = next(name for name in map("F{}".format, count()) if is_held_out(name))
    for member in ("MID1", "MID2"):
        write_images(f"fiw/train/{family}/{member}", 3)
    (root / "fiw/train_relationships.csv").write_text(f"p1,p2\n{family}/MID1,{family}/MID2\n")
    for directory in (
        "vggface2/n2",
        "vggface2/n4",
        "vggface2/n5",
        "london",
        "aaf",
        "wiki",
        "fiw/test",
        "extra/a",
    ):
        write_images(directory, 3)
    for name in write_images("utkface", 3):
        (root / "utkface" / name).rename(root / "utkface" / f"2_0_1_{name}")
