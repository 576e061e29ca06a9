"""Indexes of a model with compact similes. Its faces are random embeddings, so that no network runs."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from tests.helpers import DATA_DIRECTORY
from traitface import open_index
from traitface.model.extraction import ExtractionResult
from traitface.search import rows
from traitface.search.files import FileRecord, FileSignature
from traitface.search.gallery import Gallery
from traitface.search.prefilter import ProjectionPrefilter, create_prefilter
from traitface.search.schema import pack_simile_codes, unpack_simile_codes
from traitface.search.storage import IndexManifest, IndexShard
from traitface.traits.references import ReferencePeople, RegionReferences
from traitface.traits.region_scorer import FaceEmbeddings, RegionNetwork, RegionScorer
from traitface.traits.types import TraitVector, make_attribute_trait
from traitface.utils.arrays import l2_normalize
from traitface.utils.onnx_model import OnnxModel
from traitface.verification.simile_verifier import SimileVerifier

DIMENSIONS = {
    **dict.fromkeys(("eyes", "nose", "mouth", "jaw", "cheeks", "forehead", "eyebrows", "hair"), 48),
    "face": 256,
}
PERSON_COUNT, FACE_COUNT = 400, 600


def make_compact_model(base_model, random):
    """Return a model with 3,600 similes of 640 dimensions, and the attributes of `base_model`."""
    references = tuple(
        RegionReferences(region, random.normal(size=(PERSON_COUNT, size)), 1)
        for region, size in DIMENSIONS.items()
    )
    network = RegionNetwork(
        OnnxModel((DATA_DIRECTORY / "format-1/network-0.onnx").read_bytes(), "unused"),
        np.zeros((2, 2, 2), np.float32),
        {region: np.zeros((1, 4)) for region in list(DIMENSIONS)[:-1]},
        tuple(DIMENSIONS.values()),
    )
    names = [trait.name for trait in base_model.traits if trait.kind == "attribute"]
    people = ReferencePeople(
        tuple(f"Person {index}" for index in range(PERSON_COUNT)),
        np.zeros(1, np.uint8),
        np.zeros(PERSON_COUNT, int),
    )
    attributes = tuple(make_attribute_trait(name, "face", None) for name in names)
    scorer = RegionScorer(network, attributes, np.zeros(len(names)), people, references)
    input_names = tuple(trait.name for trait in scorer.traits if trait.kind != "condition")
    verifier = SimileVerifier(
        input_names, references, 0.6, 0.4, np.full(len(names), 0.1), np.full(len(names), 0.1)
    )
    return replace(base_model, scorers=(scorer,), verifier=verifier)


def write_random_index(index, model, description, random, face_count):
    """Write one shard of random faces with the pose and quality of `description`. Return their vectors."""
    scorer = model.region_scorer
    embeddings = FaceEmbeddings(
        [0.5 * l2_normalize(random.normal(size=(face_count, size))) for size in DIMENSIONS.values()],
        np.ones((face_count, len(DIMENSIONS) - 1)),
        random.normal(size=(face_count, len(scorer.attributes))),
        np.tile([0.7, 0.2, -1, -1], (face_count, 1)),
    )
    vectors = [
        TraitVector(scores, model.fingerprint, description.traits.metadata)
        for scores in scorer.score_embeddings(embeddings)
    ]
    names = [f"2027/January holiday/IMG_{number:05}.jpg" for number in range(face_count)]
    manifest = replace(IndexManifest.create(index, model, True), model_directory="_model-unused")
    results = [ExtractionResult([description], [vector], None) for vector in vectors]
    faces = pa.Table.from_struct_array(rows._build_face_rows(model, manifest, names, results))
    records = {
        name: FileRecord(FileSignature(*random.integers(2**60, size=4).tolist()), random.bytes(16).hex())
        for name in names
    }
    IndexShard.create(index, manifest).write(faces, records)
    manifest.finalize(index)
    return vectors


@pytest.fixture(scope="module")
def compact_index(default_model, hopper_image, tmp_path_factory):
    random, index = np.random.default_rng(0), tmp_path_factory.mktemp("compact")
    model = make_compact_model(default_model, random)
    return (
        index,
        model,
        write_random_index(index, model, default_model.describe(hopper_image)[0], random, FACE_COUNT),
    )


def test_shard_takes_under_1500_bytes_a_face_when_similes_are_compact(compact_index):
    (shard,) = compact_index[0].glob("*.parquet")
    assert shard.stat().st_size < 1500 * FACE_COUNT


@pytest.mark.parametrize("as_binary", [False, True])
@pytest.mark.parametrize("count", [0, 3])
def test_unpack_simile_codes_inverts_pack(as_binary, count):
    codes = np.arange(-count, 3 * count, dtype=np.int8).reshape(count, 4)
    column = pa.chunked_array([pack_simile_codes(codes, as_binary)])
    assert unpack_simile_codes(column[1:]).tolist() == codes[1:].ravel().tolist()


def test_shard_keeps_binary_codes_when_rewritten(compact_index, tmp_path):
    index, manifest = compact_index[0], IndexManifest.read(compact_index[0])
    shard = IndexShard(Path(shutil.copy(next(index.glob("*.parquet")), tmp_path)), manifest)
    expected = shard.read_faces()["similes"][:1]
    name, record = next(iter(shard.read_records().items()))
    shard.rewrite({name: ("moved.jpg", record)})
    assert shard.read_faces()["similes"] == expected


def test_projection_prefilter_returns_verifier_scores_less_a_constant(compact_index):
    index, model, vectors = compact_index
    prefilter = create_prefilter(Gallery(index, IndexManifest.read(index)), model)
    assert isinstance(prefilter, ProjectionPrefilter)
    assert np.ptp(prefilter.compute_scores(vectors[0]) - model.score_all(vectors[:1], vectors)[0]) < 0.01


def test_search_returns_scores_of_compare_when_similes_are_compact(compact_index):
    index, model, vectors = compact_index
    hits = open_index(index, model).search(like=vectors[7], top=5)
    expected = np.sort(model.score_all([vectors[7]], vectors)[0])[:-6:-1]
    assert hits[0].path.stem == "IMG_00007"
    assert [hit.score for hit in hits] == pytest.approx(expected, abs=0.005)


def test_search_ranks_by_decoded_simile_when_similes_are_compact(compact_index):
    index, model, vectors = compact_index
    (hit,) = open_index(index, model).search("nose like Person 31", top=1)
    expected = max(vector.scores[model.trait_indices["nose like Person 31"]] for vector in vectors)
    assert hit.score == pytest.approx((1 + expected) / 2, abs=0.003)
