import subprocess
import sys

import pytest


@pytest.fixture
def run_subprocess():
    """Run the command in a new process, capturing the streams that `options` do not redirect."""

    def run(*arguments, **options):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.run([sys.executable, "-m", "traitface", *arguments], **streams | options)

    return run
