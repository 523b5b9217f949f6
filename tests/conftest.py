import gc
import os
import sys

# One thread each: test workers and the ranks that they start share the cores.
os.environ["OMP_NUM_THREADS"] = "1"

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def saved_model(tmp_path_factory):
    """`saved_model("llama")` is the folder of a small random model of that architecture."""
    from tests.small_models import save_small_model

    root = tmp_path_factory.mktemp("models")
    return lambda name: root / name if (root / name).exists() else save_small_model(name, root / name)


@pytest.fixture(scope="session")
def saved_family(tmp_path_factory):
    """`saved_family("gpt_oss")` is the folder of a small random model of that family."""
    from tests.families import save_family

    root = tmp_path_factory.mktemp("families")
    return lambda name: root / name if (root / name).exists() else save_family(name, root / name)


@pytest.fixture(scope="session")
def other_llama(tmp_path_factory):
    """Of the shape of `saved_model("llama")`, with other weights: a teacher, or half of a soup."""
    from tests.small_models import save_small_model

    return save_small_model("llama", tmp_path_factory.mktemp("other"), seed=1)


@pytest.fixture(scope="session")
def tied_model(tmp_path_factory):
    """The folder of a small random model that every engine can serve."""
    from tests.engines import save_tied_model

    return save_tied_model(tmp_path_factory.mktemp("tied"))


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty working folder, as a user has."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", [*sys.path])
    return tmp_path


@pytest.fixture
def with_bfloat16(monkeypatch):
    """The override for it. It is emulated where the processor has none."""
    monkeypatch.setattr("orchestrator.trainer.devices.has_bfloat16", lambda device: True)
    return "hardware.precision=bfloat16"


def pytest_collection_finish():
    """Otherwise each full garbage collection goes through all that torch and transformers have imported."""
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """CI has every service, so a skip there would hide a test that never runs."""
    report = yield
    if report.skipped and os.environ.get("CI") and "BATON_TEST_DATA" in os.environ and "gpu" not in item.keywords:
        report.outcome, report.longrepr = "failed", f"Only GPU tests may skip in CI. {report.longrepr}"
    return report
