"""Compiling the kernels, keeping them, and running without a compiler."""

import os
import shutil
import subprocess
import sys

import pytest

from components.kernels import library
from components.utils.processes import CODE_ROOT
from orchestrator.runs.folder import RunFolder

needs_compiler = pytest.mark.skipif(not shutil.which("g++"), reason="the kernels need g++")


@pytest.fixture
def source(tmp_path, monkeypatch):
    """One small function in place of the kernels, and an empty cache."""
    (folder := tmp_path / "source").mkdir()
    (folder / "one.cpp").write_text('extern "C" int answer() { return 1; }')
    monkeypatch.setattr(library, "SOURCE", folder)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return folder / "one.cpp"


@needs_compiler
def test_they_are_compiled_again_only_when_their_source_has_changed(source, tmp_path):
    assert library.build(library.FLAGS)("answer") == 1
    (cached,) = (tmp_path / "cache" / "baton").iterdir()
    written = cached.stat().st_mtime_ns
    assert library.build(library.FLAGS)("answer") == 1 and cached.stat().st_mtime_ns == written
    source.write_text('extern "C" int answer() { return 2; }')
    assert library.build(library.FLAGS)("answer") == 2


@needs_compiler
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_torn_file_in_the_cache_is_replaced(source, tmp_path, monkeypatch, kept):
    library.build(library.FLAGS)
    shutil.copytree(tmp_path / "cache", tmp_path / "torn")  # This process has the first one loaded.
    (cached,) = (tmp_path / "torn" / "baton").iterdir()
    os.truncate(cached, int(kept * cached.stat().st_size))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "torn"))
    assert library.build(library.FLAGS)("answer") == 1


@needs_compiler
@pytest.mark.usefixtures("source")
def test_a_home_that_cannot_be_written_to_needs_no_cache(tmp_path):
    (tmp_path / "cache").write_text("not a folder")
    assert library.build(library.FLAGS)("answer") == 1


@pytest.mark.integration
def test_without_a_compiler_a_run_says_so_once_and_trains(tmp_path):
    words = "model=tiny", "data=toy", "steps=2", "eval.every=0", "tracking.enabled=false", "run_dir=run"
    variables = os.environ | {"CXX": str(tmp_path / "no-compiler")}
    command = [sys.executable, CODE_ROOT / "run.py", *words]
    done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert (done.stdout + done.stderr).count("CPU kernels cannot be compiled") == 1
    assert all(line["policy/gap"] < 0.02 for line in RunFolder(tmp_path / "run").metrics()[1:])
