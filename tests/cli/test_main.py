import json
import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest


@pytest.mark.parametrize(
    ("command", "heavy_modules"),
    [
        ("--help", {"numpy"}),
        ("demo", {"torch", "sklearn", "scipy", "matplotlib", "rawpy", "tifffile", "imagecodecs"}),
    ],
)
def test_run_imports_no_heavy_module_that_the_command_does_not_need(command, heavy_modules):
    script = (
        "import atexit, sys; from traitface.cli.main import run; "
        f"atexit.register(lambda: print('loaded:', *{heavy_modules} & set(sys.modules))); run()"
    )
    output = subprocess.check_output([sys.executable, "-c", script, command], text=True)
    assert output.splitlines()[-1] == "loaded:"


def test_index_writes_nothing_when_the_provider_is_unavailable(run_cli, hopper_image, monkeypatch, tmp_path):
    monkeypatch.setenv("TRAITFACE_PROVIDER", "Unknown")
    result = run_cli("index", hopper_image.parent, "--out", tmp_path / "index")
    assert "is Unknown, but this ONNX Runtime has" in result.stderr and not (tmp_path / "index").exists()


@pytest.mark.parametrize("source", ["raise KeyboardInterrupt", "raise ImportError from KeyboardInterrupt()"])
def test_run_exits_130_silently_when_an_import_is_interrupted(run_subprocess, tmp_path, source):
    (tmp_path / "typer.py").write_text(source)
    process = run_subprocess("--help", cwd=tmp_path)
    assert (process.stderr, process.returncode) == (b"", 130)


@pytest.fixture
def simulate_windows(monkeypatch, tmp_path):
    """Report Windows to the two modules that expand arguments; `pathlib` needs the real `os.name`."""
    windows_os = SimpleNamespace(**vars(os) | {"name": "nt"})
    monkeypatch.setattr("typer.core.os", windows_os)
    monkeypatch.setattr("traitface.cli.options.os", windows_os)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", ["photo[1].jpg", "photo$NUMBER.jpg"])
def test_verify_reads_the_literal_file_name_on_windows(
    run_cli, simulate_windows, hopper_image, composite_image, monkeypatch, name
):
    monkeypatch.setenv("NUMBER", "1")
    shutil.copy(hopper_image, "photo1.jpg")
    shutil.copy(composite_image, name)
    assert run_cli("verify", "photo1.jpg", name).exit_code == 1


@pytest.mark.parametrize(
    ("argument", "expected_paths"),
    [
        ("photo[1].jpg", ["photo[1].jpg"]),
        ("photo[1]*", ["photo[1].jpg"]),
        ("photo?.jpg", ["photo1.jpg"]),
        ("*.jpg", ["photo1.jpg", "photo[1].jpg"]),
        ("*.png", []),
    ],
)
def test_describe_expands_wildcards_but_not_brackets_on_windows(
    run_cli, simulate_windows, hopper_image, argument, expected_paths
):
    for name in ("photo1.jpg", "photo[1].jpg"):
        shutil.copy(hopper_image, name)
    result = run_cli("describe", argument, "--json")
    assert [json.loads(line)["path"] for line in result.stdout.splitlines()] == expected_paths
    assert result.exit_code == (0 if expected_paths else 2)
