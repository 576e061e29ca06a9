"""Rebuilding the model `paper` from the public data sets."""

from traitface.alignment.crops import AlignedFace
from traitface.enums import VerifierKind
from traitface.fitting import attributes, similes
from traitface.fitting.face_cache import FaceCache
from traitface.fitting.splits import is_held_out, is_thumbnail
from traitface.model.model import Model
from traitface.model.serialization import load_model
from traitface.training.data import Corpus, TrainingContext
from traitface.training.pseudo_labels.assembly import build_corpus_labels
from traitface.training.quality import train_corruption_scorer, train_occlusion_scorer
from traitface.training.recipes.calibration import fit_and_calibrate_verifier

_MIN_BACKGROUND_IMAGES, _MAX_BACKGROUND_IMAGES = 4, 20
CORRUPTION_STEPS = 2500


def build_paper_model(context: TrainingContext, reduce: bool = True) -> Model:
    """Fit all scorers and the verifier. `reduce` enables support vector reduction of the traits' SVMs."""
    corpus, face_cache = context.corpus, context.face_cache
    label_sets, faces = build_corpus_labels(context)
    attribute_scorer, reports = attributes.fit_attributes(
        label_sets,
        faces,
        attributes.PAPER_MIN_SAMPLES_PER_CLASS,
        attributes.MAX_SUPPORT_VECTORS if reduce else None,
    )
    reference_faces = face_cache.get_faces_by_identity(corpus.reference_people)
    simile_scorer, aucs = similes.fit_similes(
        reference_faces,
        _load_background_faces(corpus, face_cache),
        similes.MAX_SUPPORT_VECTORS if reduce else None,
    )
    card = {
        "trained_on": ["CelebA", "FairFace", "Pins", "ROF", "CEW", "Families in the Wild"],
        "attributes": [report.to_card_entry() for report in reports],
        "simile_auc": aucs,
    }
    train_faces = [face for path, face in faces.items() if not is_held_out(corpus.get_identity(path))]
    corruption_scorer = train_corruption_scorer(
        load_model("default-v1"),
        train_faces,
        CORRUPTION_STEPS,
        context.cache_directory / "corruption.safetensors",
        context.device,
    )
    scorers = (
        attribute_scorer,
        simile_scorer,
        train_occlusion_scorer(context, label_sets),
        corruption_scorer,
    )
    return fit_and_calibrate_verifier(
        Model("paper", context.detector, scorers, card=card), VerifierKind.SVM, True, context
    )


def _load_background_faces(corpus: Corpus, face_cache: FaceCache) -> list[list[AlignedFace]]:
    identities = face_cache.get_faces_by_identity({**corpus.celeba_identities, **corpus.rof_identities})
    face_lists = (
        [face for face in faces if not is_thumbnail(face)]
        for name, faces in identities.items()
        if not is_held_out(name) and name not in corpus.reference_people
    )
    return [faces[:_MAX_BACKGROUND_IMAGES] for faces in face_lists if len(faces) >= _MIN_BACKGROUND_IMAGES]
