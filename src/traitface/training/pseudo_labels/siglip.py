"""The SigLIP 2 image and text encoders."""

import json
import os
from collections.abc import Sequence
from itertools import batched
from pathlib import Path

import cv2
import numpy as np
import torch
from safetensors import safe_open
from safetensors.numpy import save

from traitface.imaging.io import read_image
from traitface.training.engine import HAS_BFLOAT16
from traitface.utils.arrays import FloatArray
from traitface.utils.filesystem import replace_file_atomically
from traitface.utils.progress import track_progress

REPOSITORY = "google/siglip2-base-patch16-224"
SIGLIP_CACHE_FILE = "siglip.safetensors"

_INPUT_SIZE = 160  # twice as fast as 224, with little loss on face crops
_BATCH_SIZE = 16
_CHECKPOINT_BATCHES = 50


class SiglipEncoder:
    def __init__(self, device: torch.device | str = "cpu") -> None:
        os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
        from transformers import AutoModel, AutoTokenizer

        self._tokenizer = AutoTokenizer.from_pretrained(REPOSITORY)
        self._model = AutoModel.from_pretrained(REPOSITORY, use_safetensors=True).eval().to(device)
        if HAS_BFLOAT16:
            self._model.vision_model.bfloat16()

    @torch.inference_mode()
    def embed_texts(self, texts: Sequence[str]) -> FloatArray:
        tokens = self._tokenizer(list(texts), padding="max_length", max_length=64, return_tensors="pt")
        return _normalize_embeddings(
            self._model.text_model(input_ids=tokens["input_ids"].to(self._model.device)).pooler_output
        )

    def embed_images(self, image_paths: Sequence[Path], cache_path: Path) -> FloatArray:
        """Return L2-normalized embeddings (N, D). An interrupted run resumes from `cache_path`."""
        embeddings: dict[str, FloatArray] = {}
        if cache_path.exists():
            with safe_open(cache_path, "numpy") as file:
                embeddings = dict(
                    zip(json.loads(file.metadata()["photos"]), file.get_tensor("rows"), strict=True)
                )
        missing = [str(path) for path in image_paths if str(path) not in embeddings]
        batches = list(batched(missing, _BATCH_SIZE, strict=False))
        for number, batch in enumerate(track_progress(batches, "Computing SigLIP embeddings"), 1):
            embeddings.update(zip(batch, self._embed_batch(batch), strict=True))
            if number % _CHECKPOINT_BATCHES == 0 or number == len(batches):
                rows = {"rows": np.stack(list(embeddings.values()))}
                replace_file_atomically(cache_path, save(rows, {"photos": json.dumps(list(embeddings))}))
        return np.stack([embeddings[str(path)] for path in image_paths])

    @torch.inference_mode()
    def _embed_batch(self, paths: Sequence[str]) -> FloatArray:
        size = (_INPUT_SIZE, _INPUT_SIZE)
        images = [cv2.resize(read_image(path).pixels, size, interpolation=cv2.INTER_AREA) for path in paths]
        pixels = torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2) / 127.5 - 1
        vision = self._model.vision_model
        return _normalize_embeddings(
            vision(pixels.to(vision.device, vision.dtype), interpolate_pos_encoding=True).pooler_output
        )


def _normalize_embeddings(rows: torch.Tensor) -> FloatArray:
    return torch.nn.functional.normalize(rows.float(), dim=1).cpu().numpy()
