"""Time large jobs, and measure the peak memory of all their processes together."""

import argparse
import secrets
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from random import Random

import psutil

import traitface
from traitface.datasets.directories import list_images
from traitface.datasets.lfw import read_lfw_pairs
from traitface.search.storage import IndexManifest


def measure_command(title, *arguments):
    start, peak_bytes = time.perf_counter(), 0
    command = ["traitface", *map(str, arguments)]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            total_bytes = sum(member.memory_info().rss for member in (process, *process.children()))
            peak_bytes = max(peak_bytes, total_bytes)
        time.sleep(0.1)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    print(f"{title}: {time.perf_counter() - start:.1f} s, {peak_bytes / 1e6:.0f} MB", flush=True)


def measure_call(title, function):
    start = time.perf_counter()
    result = function()
    print(f"{title}: {time.perf_counter() - start:.2f} s", flush=True)
    return result


def benchmark_lfw(args, directory):
    measure_command("LFW View 2", "evaluate", "lfw", args.lfw, "--pairs", args.pairs)


def benchmark_million_pairs(args, directory):
    pairs, random, table_path = read_lfw_pairs(args.lfw, args.pairs), Random(0), directory / "pairs.csv"
    with table_path.open("w") as table:
        print("a,b,same", file=table)
        for index in range(1_000_000):
            pair = random.choice(pairs)
            a, b = pair.a, (random.choice(pairs) if index % 2 else pair).b
            print(a, b, int(a.parent == b.parent), sep=",", file=table)
    measure_command("a million pairs", "evaluate", "pairs", table_path, "--scores", directory / "scores.csv")


def benchmark_search(args, directory):
    """Search an index of LFW whose shards are hard-linked repeatedly, up to a million faces."""
    face_count = traitface.build_index(args.lfw, directory).faces
    for shard in list(directory.glob("*.parquet")):
        for _ in range(1_000_000 // face_count):
            shard.with_stem(f"faces-{secrets.token_hex(8)}").hardlink_to(shard)
    IndexManifest.read(directory).finalize(directory)
    index, paths = measure_call("opening", lambda: traitface.open_index(directory)), list_images(args.lfw)
    print(f"{len(index):,} faces, {psutil.Process().memory_info().rss / 1e6:.0f} MB")
    measure_call("by description", lambda: index.search("smiling, eyeglasses, not wearing hat"))
    for title in ("by similarity, first call", "by similarity"):
        measure_call(title, lambda: index.search(like=paths[0]))
    measure_call("by both", lambda: index.search("smiling", like=paths[0]))
    vectors = [face.traits for result in traitface.describe_all(paths[:5000]) for face in result.faces][:5000]
    measure_call(f"score_all, {len(vectors) ** 2:,} pairs", lambda: index.model.score_all(vectors, vectors))


def benchmark_indexing(args, directory):
    for copy in range(10):
        (directory / "images" / str(copy)).mkdir(parents=True)
        for path in list_images(args.lfw):
            (directory / "images" / str(copy) / path.name).symlink_to(path)
    for title in ("indexing ten times LFW", "again, with nothing changed"):
        measure_command(title, "index", directory / "images", "--out", directory / "index")


JOBS = {
    "lfw": benchmark_lfw,
    "pairs": benchmark_million_pairs,
    "search": benchmark_search,
    "index": benchmark_indexing,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lfw", type=lambda path: Path(path).absolute(), required=True, help="LFW's images")
    parser.add_argument("--pairs", type=Path, required=True, help="LFW's pairs.txt")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS)
    args = parser.parse_args()
    for name in args.jobs:
        with tempfile.TemporaryDirectory() as directory:
            JOBS[name](args, Path(directory))


if __name__ == "__main__":
    main()
