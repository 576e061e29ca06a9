from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("torch")

import torch

from traitface.alignment.crops import CONTEXT_CROP, detect_and_align
from traitface.imaging.io import read_image
from traitface.training.face.config import FaceNetworkConfig
from traitface.training.face.export import export_face_network
from traitface.training.face.network import FaceNetwork


def test_exported_network_keeps_region_embedding_exactly_when_pixels_outside_region_change(
    detector, hopper_image
):
    torch.manual_seed(0)
    config = FaceNetworkConfig(trunk_depth=1, fusion_depth=0)
    face = detect_and_align(read_image(hopper_image), detector)
    network = FaceNetwork(config, attribute_count=3)
    for head in network.gate_heads:
        torch.nn.init.constant_(head.bias, 16)  # every region is visible
    exported = export_face_network(network, config, [face, face])
    before = exported.embed([face]).embeddings
    for index, rectangles in enumerate(exported.rectangles.values()):
        pixels = 255 - face.pixels
        for left, top, right, bottom in (rectangles - [CONTEXT_CROP.left, CONTEXT_CROP.top] * 2).astype(int):
            inside = slice(top - 1, bottom + 1), slice(left - 1, right + 1)
            pixels[inside] = face.pixels[inside]
        after = exported.embed([replace(face, pixels=pixels)]).embeddings
        assert before[index].any() and np.array_equal(before[index], after[index])
        assert not np.allclose(before[-1], after[-1])
