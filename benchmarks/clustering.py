"""Measure the accuracy of `people cluster` on an index, or its time and memory on synthetic faces."""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from scale import measure_command
from sklearn.metrics.cluster import pair_confusion_matrix

import traitface
from traitface.datasets.samples import get_hopper_portrait_path
from traitface.imaging.metadata import read_geometry
from traitface.people.store import PEOPLE_FILE
from traitface.search.files import FileRecord, FileSignature
from traitface.search.schema import FILE_SCHEMA, pack_simile_codes
from traitface.search.storage import IndexManifest, IndexShard, list_shard_files
from traitface.utils.arrays import l2_normalize

SHARD_SIZE = 10_000
MATED_COSINE = 0.7


def print_pairwise_metrics(identities, labels):
    (_, false_positives), (false_negatives, true_positives) = pair_confusion_matrix(identities, labels)
    precision = true_positives / (true_positives + false_positives)
    recall = true_positives / (true_positives + false_negatives)
    f_measure = 2 / (1 / precision + 1 / recall)
    print(
        f"{len(labels):,} faces of {len(set(identities)):,} people in {len(set(labels)):,} clusters: "
        f"pairwise precision {precision:.4f}, recall {recall:.4f}, F-measure {f_measure:.4f}"
    )


def list_labeled_faces(index):
    """Yield each face with its person's ID, or with None if it is unassigned."""
    people = traitface.open_people(index)
    for person, faces in people.iter_people_with_faces():
        yield from ((face, person.id) for face in faces)
    yield from ((face, None) for face in people.list_faces(None))


def benchmark_accuracy(source, directory):
    """Cluster a copy of the index. A photograph counts with its most central face, or alone without one."""
    index = shutil.copytree(source, directory / "index", ignore=shutil.ignore_patterns(f"{PEOPLE_FILE}*"))
    measure_command("people cluster", "people", "cluster", index)
    manifest, central = IndexManifest.read(index), {}
    for face, person_id in list_labeled_faces(index):
        width, height, _ = read_geometry(face.path)
        distance = np.hypot(*np.subtract(face.box.center, (width / 2, height / 2)))
        if face.path not in central or distance < central[face.path][0]:
            central[face.path] = distance, person_id
    shards = manifest.list_finalized_shards(index)
    paths = [Path(manifest.root_directory, name) for shard in shards for name in shard.read_records()]
    labels = [central.get(path, (0, None))[1] or -1 - number for number, path in enumerate(paths)]
    print_pairwise_metrics([str(path.parent) for path in paths], labels)


def write_synthetic_index(directory, face_count):
    """Copy one real row with random codes. Cluster sizes follow Zipf's law, as in a real archive."""
    (directory / "photos").mkdir()
    shutil.copy(get_hopper_portrait_path(), directory / "photos")
    index, random = directory / "index", np.random.default_rng(0)
    traitface.build_index(directory / "photos", index)
    opened, (shard_path,) = traitface.open_index(index), list_shard_files(index)
    manifest, model, real_codes = opened.manifest, opened.model, opened.gallery.simile_codes[0]
    template = IndexShard(shard_path, manifest).read_faces().drop_columns(FILE_SCHEMA.names)
    shard_path.unlink()
    mean_codes = 0
    if not model.can_project:  # a cosine verifier centers its inputs
        center_by_name = dict(zip(model.verifier.input_names, model.verifier.center, strict=True))
        mean_codes = model.simile_codec.encode(
            np.array([[center_by_name.get(name, 0) for name in manifest.similes]])
        )
    weights = 1 / np.arange(10, 10 + face_count // 5)
    identities = random.choice(len(weights), face_count, p=weights / weights.sum())
    centers = random.standard_normal((len(weights), manifest.code_count), np.float32)
    for start in range(0, face_count, SHARD_SIZE):
        batch = identities[start : start + SHARD_SIZE]
        noise = random.standard_normal((len(batch), manifest.code_count), np.float32)
        vectors = l2_normalize(MATED_COSINE**0.5 * centers[batch] + (1 - MATED_COSINE) ** 0.5 * noise)
        codes = (
            (vectors * np.linalg.norm(real_codes.astype(float) - mean_codes) + mean_codes)
            .round()
            .clip(-127, 127)
        )
        names = [f"{identity}/{number}.jpg" for number, identity in enumerate(batch, start)]
        faces = template.take(np.zeros(len(batch), int))
        for name, column in (
            ("path", pa.array(names, faces["path"].type)),
            ("weaknesses", pa.array([[]] * len(batch), faces["weaknesses"].type)),
            ("similes", pack_simile_codes(codes.astype(np.int8), model.simile_codec.embedding_length > 0)),
        ):
            faces = faces.set_column(faces.column_names.index(name), name, column)
        records = {name: FileRecord(FileSignature(1, 1), random.bytes(16).hex()) for name in names}
        IndexShard.create(index, manifest).write(faces, records)
    manifest.finalize(index)
    return index


def benchmark_scale(face_count, directory):
    index = write_synthetic_index(directory, face_count)
    measure_command(f"people cluster, {face_count:,} faces", "people", "cluster", index)
    measure_command("people list --json", "people", "list", index, "--json")
    faces = [(face.path.parent.name, person_id or -face.id) for face, person_id in list_labeled_faces(index)]
    print_pairwise_metrics(*zip(*faces, strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument(
        "--index", type=Path, help="an index whose subdirectories are people; it is not changed"
    )
    source.add_argument("--synthetic", type=int, metavar="FACES", help="the number of synthetic faces")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        if args.index:
            benchmark_accuracy(args.index, Path(directory))
        else:
            benchmark_scale(args.synthetic, Path(directory))


if __name__ == "__main__":
    main()
