import shutil
import sys
import sysconfig

import pytest

from tests.orchestrator.cluster.clusters import SLURM
from tests.orchestrator.sweeps.projects import ROOT, STEERED, wait_for
from tests.test_install import run, wheel


@pytest.mark.slow
def test_a_detached_study_runs_from_a_wheel_beside_the_users_own_components(cluster, tmp_path):
    unneeded = shutil.ignore_patterns(".venv*", ".git", ".*_cache", "outputs", "__pycache__", "dist", "site")
    source, python = shutil.copytree(ROOT, tmp_path / "source", ignore=unneeded), tmp_path / "env" / "bin" / "python"
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env", cwd=tmp_path)
    (next(tmp_path.glob("env/lib/*/site-packages")) / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    run(python, "-m", "pip", "install", "--no-deps", "--ignore-installed", wheel(source), cwd=tmp_path)
    shutil.rmtree(source)

    user = cluster.user
    user.program = (str(python.with_name("baton")),)
    (user.path / "components").mkdir()
    (user.path / "components" / "__init__.py").write_text("raise SystemExit('the wrong components')")
    (site := user.path / ".config" / "baton" / "site").mkdir(parents=True)
    (site / "slurm.yaml").write_text("partition: high\ndetach: true\n")
    small = ("steps=2", "sweep.trials=2", "sweep.final_seeds=1", "run_dir=study")
    assert "You can log out" in user.run("sweep=rehearsal", *STEERED, *SLURM, *small)
    # Neither the detached driver nor the jobs may need the installed copy any more.
    installed = next(tmp_path.glob("env/lib/*/site-packages/orchestrator"))
    aside = installed.rename(tmp_path / "aside")
    wait_for(lambda: not cluster.queue(), seconds=600)
    aside.rename(installed)

    assert "The study is finished" in user.run("status", "study"), (user.path / "study" / "driver.log").read_text()
    assert [each.config()["hardware"]["partition"] for each in user.runs("study")] == ["high"] * 3
    user.run("resume", "study", "hardware=cpu", "sweep.trials=3")
    assert len(user.trials("study", "finished")) == 3
    user.run("study/best.yaml", "run_dir=again")
