"""Time traitface and other tools in turn on a directory of JPEG files, including process start-up."""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

from traitface.utils.parallel import SINGLE_THREAD_ENVIRONMENT


def run_traitface(args):
    with tempfile.TemporaryDirectory() as index_directory:
        command = ["traitface", "index", args.images, "--out", index_directory, "--json"]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["faces"]


def run_peer(args, tool, stride):
    command = [args.python, Path(__file__).with_name("peer.py"), f"--tool={tool}", f"--stride={stride}"]
    command += [f"--{name}={getattr(args, name)}" for name in ("images", "yunet", "sface")]
    processes = [
        subprocess.Popen(
            [*command, f"--shard-index={index}", f"--shard-count={os.process_cpu_count()}"],
            stdout=subprocess.PIPE,
            env=os.environ | SINGLE_THREAD_ENVIRONMENT,
        )
        for index in range(os.process_cpu_count())
    ]
    return sum(int(process.communicate()[0]) for process in processes)


def time_call(function, *arguments):
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=Path, required=True, help="a directory of JPEG files")
    parser.add_argument("--python", required=True, help="an interpreter that has the other tools")
    parser.add_argument("--yunet", required=True, help="OpenCV's YuNet ONNX file")
    parser.add_argument("--sface", required=True, help="OpenCV's SFace ONNX file")
    parser.add_argument(
        "--tools",
        nargs="*",
        default=("opencv", "openvino", "face_recognition"),
        metavar="TOOL[:STRIDE]",
        help="with a stride, a tool processes every STRIDE-th image and its results are extrapolated",
    )
    args = parser.parse_args()
    for path in args.images.rglob("*.jpg"):  # fills the page cache
        path.read_bytes()
    face_count, baseline = time_call(run_traitface, args)
    print(f"traitface: {baseline:.1f} s, {face_count:,} faces, on {os.process_cpu_count()} cores", flush=True)
    for name in args.tools:
        tool, _, suffix = name.partition(":")
        stride = int(suffix or 1)
        face_count, seconds = (stride * value for value in time_call(run_peer, args, tool, stride))
        speedup = seconds / baseline
        print(
            f"{name}: {seconds:.1f} s, {face_count:,} faces; traitface is {speedup:.1f}x as fast", flush=True
        )


if __name__ == "__main__":
    main()
