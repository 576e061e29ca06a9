"""Training the detector: the proposal network, then the refinement network on its false positives."""

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from traitface.detection.cascade import (
    PROPOSAL_MODEL_FILE,
    REFINEMENT_MODEL_FILE,
    ProposalStage,
    count_pyramid_levels,
    write_checksums,
)
from traitface.detection.types import FaceProposal
from traitface.detection.yunet import YuNetDetector
from traitface.errors import DataError
from traitface.training.detector import networks
from traitface.training.detector.annotations import (
    TEACHER_THRESHOLD,
    AnnotatedImage,
    ImageCategory,
    load_annotated_images,
)
from traitface.training.detector.sampling import CropSampler
from traitface.training.engine import parse_device, run_with_autocast, train_network
from traitface.training.export import quantize_onnx, write_onnx
from traitface.utils.arrays import FloatArray, RgbImage
from traitface.utils.filesystem import write_atomically
from traitface.utils.onnx_model import OnnxModel
from traitface.utils.progress import track_progress

BATCH_SIZE = 192

_PROPOSAL_STEP_FRACTION = 2 / 3
_HARD_NEGATIVE_MIN_LOGIT = -3.0
_MAX_HARD_NEGATIVES_PER_IMAGE = 25

type SampleFunction = Callable[[], tuple[RgbImage, FloatArray]]


def train_detector(
    image_directories: Mapping[ImageCategory, Sequence[Path]],
    teacher_path: Path,
    steps: int,
    cache_directory: Path,
    output_directory: Path,
    device_name: str = "cpu",
) -> None:
    """Train, quantize and save both stages of the cascade.

    Args:
        image_directories: The training images of each category.
        teacher_path: OpenCV's YuNet file, which annotates the images.
        steps: The total number of training steps of both networks.
        cache_directory: Holds annotations and checkpoints, from which a later call resumes.
        output_directory: A new directory for the detector.
        device_name: The PyTorch device.

    Raises:
        DataError: The images have no faces, or give no hard negatives.
    """
    device = parse_device(device_name)
    cache_directory.mkdir(parents=True, exist_ok=True)
    teacher = YuNetDetector(teacher_path, TEACHER_THRESHOLD)
    images = [
        image
        for category, directories in image_directories.items()
        for directory in directories
        for image in load_annotated_images(directory, category, teacher, cache_directory)
    ]
    if not any(annotation.is_confident for image in images for annotation in image.annotations):
        raise DataError("the teacher found no faces in the training images")
    proposal_steps = round(steps * _PROPOSAL_STEP_FRACTION)

    def train_stage(
        build_network: Callable[[], nn.Module],
        loss_function: Callable[[Tensor, Tensor], Tensor],
        sample: SampleFunction,
        stage_steps: int,
        dynamic_axes: tuple[int, ...],
        path: Path,
    ) -> None:
        torch.manual_seed(0)
        network = build_network()

        def compute_loss(step: int) -> Tensor:
            sampler.random.seed(step)
            columns = zip(*(sample() for _ in range(BATCH_SIZE)), strict=True)
            pixels, targets = (torch.from_numpy(np.stack(column)).to(device) for column in columns)
            return loss_function(run_with_autocast(network, pixels), targets)

        train_network(
            network, compute_loss, stage_steps, cache_directory / f"{path.stem}.safetensors", device
        )
        sampler.random.seed(stage_steps)
        calibration_images = np.stack([sample()[0] for _ in range(2 * BATCH_SIZE)])
        write_onnx(network, torch.from_numpy(calibration_images[:1]), dynamic_axes, path)
        quantize_onnx(path, calibration_images, float_outputs=True)

    with write_atomically(output_directory) as directory:
        directory.mkdir()
        sampler = CropSampler(images)
        train_stage(
            networks.build_proposal_network,
            networks.compute_proposal_loss,
            sampler.sample_proposal_tile,
            proposal_steps,
            (0, 1, 2),
            directory / PROPOSAL_MODEL_FILE,
        )
        proposal_stage = ProposalStage(OnnxModel.from_file(directory / PROPOSAL_MODEL_FILE))
        sampler = CropSampler(images, _mine_hard_negatives(images, proposal_stage))
        train_stage(
            networks.build_refinement_network,
            networks.compute_refinement_loss,
            sampler.sample_refinement_crop,
            steps - proposal_steps,
            (0,),
            directory / REFINEMENT_MODEL_FILE,
        )
        write_checksums(directory)


def _mine_hard_negatives(
    images: Sequence[AnnotatedImage], stage: ProposalStage
) -> list[tuple[AnnotatedImage, FaceProposal]]:
    hard_negatives = []
    scenes = [image for image in images if image.category != "portrait"]
    for image in track_progress(scenes, "Mining hard negatives"):
        levels = range(count_pyramid_levels(image.pyramid))
        false_positives = [
            (image, proposal)
            for proposal in stage.propose(image.pyramid, levels, _HARD_NEGATIVE_MIN_LOGIT)
            if not any(_matches_face(proposal, annotation.proposal) for annotation in image.annotations)
        ]
        hard_negatives += false_positives[:_MAX_HARD_NEGATIVES_PER_IMAGE]
    if not hard_negatives:
        raise DataError("the scenes and backgrounds give no false positives to train on; add more images")
    return hard_negatives


def _matches_face(proposal: FaceProposal, face: FaceProposal) -> bool:
    is_near = math.dist(proposal[:2], face[:2]) < 0.5 * max(proposal.height, face.height)
    return is_near and 0.45 < proposal.height / face.height < 2.4
