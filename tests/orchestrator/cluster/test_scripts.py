import importlib.util
import re
import shlex
import subprocess

import pytest

from orchestrator.cli import main
from orchestrator.cluster import snapshot


@pytest.fixture
def dry_run(project, capsys, monkeypatch):
    """The options and the text of the job script."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(project / "home"))

    def run(*words):
        with pytest.raises(SystemExit) as ended:
            main(["hardware=slurm", "hardware.dry_run=true", *words])
        assert ended.value.code == 0 and not (project / "outputs").exists()
        text = capsys.readouterr().out
        subprocess.run(["bash", "-n"], input=text, text=True, check=True)
        flags = [shlex.split(line)[1] for line in text.splitlines() if line.startswith("#SBATCH")]
        return dict(flag.removeprefix("--").partition("=")[::2] for flag in flags), text

    return run


def test_bare_slurm_asks_for_one_gpu_on_the_default_partition(dry_run):
    options, _ = dry_run()
    assert (options["nodes"], options["ntasks-per-node"], options["gpus-per-node"]) == ("1", "1", "1")
    assert not options.keys() & {"partition", "time", "account", "wckey"}
    assert "gpus-per-node" not in dry_run("hardware.accelerator=cpu")[0]
    assert "gpus-per-node" not in dry_run("hardware.sbatch.gres=gpu:1")[0]


def test_the_warning_comes_early_enough_for_two_saves(dry_run, refused):
    """Four nodes write the 393 GB of Qwen3-32B's checkpoint in 98 s."""
    large = ("model=qwen3-32b", "hardware.nodes=4", "hardware.devices=8", "hardware.strategy=fsdp")
    assert dry_run(*large)[0]["signal"] == "USR2@316"
    assert dry_run(*large, "hardware.time_to_save=45")[0]["signal"] == "USR2@45"
    assert dry_run("model=tiny")[0]["signal"] == "USR2@120"
    assert "a run stops 316 s before" in refused("hardware=slurm", "hardware.dry_run=true", *large, "hardware.time=5m")


def test_site_settings_come_before_the_command_line(project, dry_run):
    site = project / "home" / "baton" / "site" / "slurm.yaml"
    site.parent.mkdir(parents=True)
    site.write_text("account: lab\npartition: long\ntime: 1d 2h\nsetup: [module load cuda]\nsbatch: {exclusive: true}")
    options, text = dry_run(
        "hardware.partition=short", "hardware.devices=4", "hardware.gpu_type=h100", "-m", "seed=0,1"
    )
    expected = {"account": "lab", "partition": "short", "time": "1560", "exclusive": "", "gpus-per-node": "h100:4"}
    assert options.items() >= expected.items() and "\nmodule load cuda\n" in text


def test_odd_paths_are_one_word_to_the_shell(dry_run, project):
    odd = project / 'it\'s "odd" $(touch hacked)'
    options, text = dry_run(f"run_dir={odd}")
    lines = [line for line in text.splitlines() if line.startswith(("cd ", "export PYTHONPATH", "job=("))]
    script = "\n".join(["unset PYTHONPATH", *lines, 'printf "%s\\n" "$PYTHONPATH" "${job[-1]}"'])
    words = subprocess.run(["bash", "-c", script], capture_output=True, text=True).stdout.splitlines()
    assert words == [str(snapshot.code_dir(odd)), str(odd)] and options["output"] == str(odd / "log.txt")
    assert not (project / "hacked").exists()


def test_an_image_wraps_the_python_of_the_job(dry_run):
    _, text = dry_run("hardware.image=/images/my env.sif", "hardware.image_options=[--bind,/scratch]")
    words = shlex.split(next(line for line in text.splitlines() if line.startswith("job=("))[5:-1])
    assert words[:3] == ["apptainer", "exec", "--nv"]
    assert words[7:11] == ["--bind", "/scratch", "/images/my env.sif", "env"] and words[12] == "python3"


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("hardware.time=14400", "needs a unit"),
        ("hardware.time=1m", "leaves nothing to train in"),
        ("hardware.memory=64", "such as 64G"),
        ("hardware.sbatch.nodes=2", "Set hardware.nodes"),
        ("hardware.sbatch.p=x", "not the long name"),
        ("hardware.partition='a\ntouch hacked'", "has a line break"),
        ("run_dir=100%j", "Choose another run_dir"),
    ],
)
def test_a_faulty_request_is_refused(refused, override, message):
    assert message in refused("hardware=slurm", "hardware.dry_run=true", override)


def test_without_slurm_the_command_says_so(refused, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "Run the command on a login node" in refused("hardware=slurm")


def test_a_snapshot_copies_modules_and_links_their_data(project):
    names = ("top.py", "lab/rewards/mine.py", "lab/rewards/table.csv", "data/big.csv")
    for name in names:
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text("before")
    (root := project / "outputs" / "run").mkdir(parents=True)
    snapshot.take(root, project, [{"reward": {"_target_": "lab.rewards.mine.score"}}])
    for name in names:
        (project / name).write_text("after")
    assert [(snapshot.project_dir(root) / name).read_text() for name in names] == ["before"] * 2 + ["after"] * 2
    assert (snapshot.code_dir(root) / "baton" / "conf" / "config.yaml").exists()


def test_jobs_start_modules_that_the_snapshots_of_earlier_versions_have(dry_run):
    """A resume may submit a new script while running jobs still hold the folder to its old code snapshot."""
    _, scripts = dry_run("hardware.detach=true")
    modules = re.findall(r" -m ([\w.]+)", scripts)
    assert modules == ["orchestrator.cluster.job", "orchestrator.sweeps.detached"]
    assert all(map(importlib.util.find_spec, modules))
