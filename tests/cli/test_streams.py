import json
import os
import signal

import pytest


@pytest.fixture
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


@pytest.mark.parametrize("command", ["verify", "--help"])
def test_run_exits_by_sigpipe_when_stdout_is_a_closed_pipe(
    run_subprocess, hopper_image, closed_pipe, command
):
    process = run_subprocess(command, hopper_image, hopper_image, stdout=closed_pipe)
    assert (process.stderr, process.returncode) == (b"", -signal.SIGPIPE)


@pytest.mark.parametrize("arguments", [["verify"], ["verify", "a", "b", "--report", __file__]])
@pytest.mark.parametrize("closed", ["pipe", "descriptor"])
def test_run_exits_2_on_an_error_when_stderr_is_closed(run_subprocess, closed_pipe, arguments, closed):
    options = {"stderr": closed_pipe} if closed == "pipe" else {"preexec_fn": lambda: os.close(2)}
    process = run_subprocess(*arguments, **options)
    assert (process.stdout, process.returncode) == (b"", 2)


def test_index_succeeds_when_stderr_is_a_closed_pipe(
    run_subprocess, images_by_identity, closed_pipe, tmp_path
):
    directory = images_by_identity["Person 1"][0].parent
    process = run_subprocess("index", directory, "--out", tmp_path, "--json", stderr=closed_pipe)
    assert process.returncode == 0 and json.loads(process.stdout)["faces"] == 10
