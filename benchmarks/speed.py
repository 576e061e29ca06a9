"""Measure the latency of the library and the command. Pin this to one idle core, as with `taskset -c 0`."""

import argparse
import io
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

from PIL import Image

import traitface
from traitface.datasets.directories import list_images
from traitface.datasets.samples import COMPOSITE_PORTRAIT_PATH, get_hopper_portrait_path

MODEL_NAMES = ("default", "paper")


def print_latency(title, function, *arguments_by_call):
    durations = []
    for arguments in zip(*arguments_by_call, strict=True):
        start = time.perf_counter()
        with suppress(traitface.NoFaceError):
            function(*arguments)
        durations.append(time.perf_counter() - start)
    print(f"{title}: {1000 * median(durations):.1f} ms")


def run_command(arguments):
    """Return the command's peak memory in MB."""
    process = subprocess.Popen(["traitface", *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) > 1:
        sys.exit(f"traitface {arguments} failed")
    return usage.ru_maxrss // 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lfw", type=Path, required=True, help="LFW's images")
    paths = list_images(parser.parse_args().lfw)[::44]
    portraits = [get_hopper_portrait_path(), COMPOSITE_PORTRAIT_PATH]

    # Commands run first, because a child's peak memory starts from that of its parent.
    print_latency("--help", run_command, [["--help"]] * 5)
    for name in MODEL_NAMES:
        arguments = ["verify", *portraits, "--model", name]
        print_latency(
            f"{name}, verify from a cold start ({run_command(arguments)} MB)", run_command, [arguments] * 5
        )

    large_jpeg, image = io.BytesIO(), Image.open(portraits[1]).convert("RGB")
    image.resize((4000, 3000), box=(0, 0, image.width, 0.75 * image.width)).save(
        large_jpeg, "JPEG", quality=92
    )
    for name in MODEL_NAMES:
        model = traitface.load_model(name)
        print_latency(f"{name}, describe an LFW photograph", model.describe, paths)
        print_latency(f"{name}, describe 12 megapixels", model.describe, [large_jpeg.getvalue()] * 5)
        vectors = ([model.describe(path)[0].traits] * 99 for path in portraits)
        print_latency(f"{name}, compare with evidence", model.compare, *vectors)


if __name__ == "__main__":
    main()
