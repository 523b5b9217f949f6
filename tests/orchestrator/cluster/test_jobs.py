import signal

import pytest

from orchestrator.runs.folder import RunFolder, Status
from tests.orchestrator.cluster.clusters import SLURM, running_cluster
from tests.orchestrator.sweeps.projects import SMALL, STEERED, finish, starts, step, wait_for

ODD = 'it\'s "odd" $(touch hacked) `touch hacked`; #x'
HELD = "hardware.sbatch.hold=true"
"""Such a job stays in the queue, and costs no CPU."""


@pytest.mark.integration
def test_two_nodes_run_the_snapshot_and_odd_text_stays_text(cluster):
    user = cluster.user
    odd = (f"run_dir={ODD}", f"model.system_prompt={ODD}", f"hardware.sbatch.comment={ODD}")
    driver = user.start(*STEERED, *SLURM, *odd, "steps=2", "hardware.nodes=2", HELD, "hardware.setup=['echo set up']")
    wait_for(cluster.queue)
    assert cluster.ask("squeue", "--noheader", "--format=%k") == ODD
    (user.path / "trial_reward.py").write_text("raise SystemExit('the edited module was used')")
    cluster.ask("scontrol", "release", 1)
    output = finish(driver)
    run = RunFolder(user.path / ODD)
    assert (run.status()[0], step(run), run.config()["model"]["system_prompt"]) == (Status.FINISHED, 2, ODD)
    assert "starts on node[1-2]" in output and "set up" in output and "2 ranks" in output
    assert not list(user.path.rglob("hacked")) and not cluster.queue()


@pytest.mark.slow
def test_a_grid_finishes_and_leaves_one_mlflow_run_each(cluster):
    shown = cluster.user.run("-m", "model=tiny", "data=toy", "algo=grpo,rloo", "seed=0,1", "hardware=slurm")
    assert shown.count("  started") == 4
    runs = cluster.user.runs("outputs")
    assert [run.status()[0] for run in runs] == [Status.FINISHED] * 4
    # On a busy machine the driver leaves before the mirror is done.
    wait_for(lambda: all("mlflow_run_id" in run.record() for run in runs) or not cluster.user.run("status"))
    assert len({run.record()["mlflow_run_id"] for run in runs}) == 4 == cluster.submissions()


@pytest.mark.slow
def test_a_new_driver_submits_nothing_twice_and_scancel_means_stop(cluster):
    user = cluster.user
    driver = user.start("-m", *SMALL, *SLURM, HELD, "seed=0,1,2", "hardware.parallel=2", "run_dir=grid")
    wait_for(lambda: len(cluster.queue()) == 2)
    driver.kill()
    driver.wait()
    user.runs("grid")[1].update(job_id=None)  # As if it had died before sbatch answered.
    assert "waiting: JobHeldUser" in user.run("status", "grid").replace("Admin", "User")
    assert "End them first" in user.run("resume", "grid", "hardware=cpu", code=1)

    driver = user.start("resume", "grid")
    wait_for(lambda: user.runs("grid")[1].record()["job_id"] == "2")
    assert cluster.submissions() == 2
    cluster.ask("scancel", 1)
    wait_for(lambda: list(cluster.queue()) == ["2", "3"])
    assert [run.record()["job_id"] for run in user.runs("grid")][:2] == ["1", "2"]
    assert user.runs("grid")[0].status() == (Status.CANCELLED, "by scancel")

    user.run("cancel", "grid")
    finish(driver, code=130)
    assert not cluster.queue() and cluster.submissions() == 3
    assert {run.status()[0] for run in user.runs("grid")} == {Status.CANCELLED} == {user.study("grid")["status"]}


@pytest.mark.slow
def test_a_lost_connection_detaches_the_driver_which_outlives_a_kill(cluster):
    user = cluster.user
    user.program = ("env", "--default-signal=HUP", *user.program)  # The tests themselves may run under nohup.
    driver = user.start("-m", *SMALL, *SLURM, HELD, "seed=0,1", "hardware.parallel=1", "run_dir=grid")
    wait_for(lambda: "submitted" in driver.log.read_text())
    driver.send_signal(signal.SIGHUP)
    assert "is job 2. You can log out" in finish(driver)
    wait_for(lambda: user.study("grid")["status"] == "running")
    assert "is job 2" in user.run("resume", "grid")
    next(each for each in user.processes() if "orchestrator.sweeps.detached" in each.info["cmdline"]).kill()
    cluster.ask("scancel", 1)
    wait_for(lambda: list(cluster.queue()) == ["2", "3"])  # The same job came back, and went on to the next run.
    assert "its driver is job 2" in user.run("status", "grid")
    user.run("cancel", "grid")
    assert not cluster.queue() and user.study("grid")["status"] == "cancelled"


@pytest.mark.integration
def test_a_job_that_keeps_failing_is_given_up_with_its_reason(cluster):
    setup = "hardware.setup=['echo no module named cuda; exit 3']"
    output = cluster.user.run(*SMALL, *SLURM, setup, "hardware.retries=1", "run_dir=run", code=1)
    assert "Given up after 2 attempt(s) without progress" in output and cluster.submissions() == 2
    assert RunFolder(cluster.user.path / "run").status()[1].endswith("no module named cuda")


@pytest.mark.integration
def test_a_request_that_the_scheduler_refuses_is_explained(cluster):
    output = cluster.user.run(*SMALL, *SLURM, "hardware.partition=nowhere", "run_dir=run", code=1)
    assert "invalid partition specified: nowhere" in output and "Traceback" not in output
    cluster.user.start("resume", "run", "hardware.partition=high", HELD)
    wait_for(cluster.queue)


@pytest.mark.slow
def test_a_scheduler_that_does_not_answer_is_waited_for(cluster):
    user, controller = cluster.user, cluster.controller()
    controller.suspend()
    driver = user.start("-m", *SMALL, *SLURM, HELD, "seed=0,1", "run_dir=grid")
    wait_for(lambda: "does not answer" in driver.log.read_text())
    controller.resume()  # It now reads the request whose sender has given up.
    wait_for(lambda: all(run.record().get("job_id") for run in user.runs("grid")))
    assert sorted(run.record()["job_id"] for run in user.runs("grid")) == list(cluster.queue())
    assert cluster.submissions() == 2 and driver.poll() is None


@pytest.mark.slow
def test_a_submission_limit_is_respected(user):
    with running_cluster(user, accounting=True, conf="AccountingStorageEnforce=limits") as cluster:
        cluster.ask("sacctmgr", "--immediate", "modify", "qos", "normal", "set", "MaxSubmitJobsPerUser=1")
        driver = user.start("-m", *SMALL, *SLURM, HELD, "hardware.time=10m", "seed=0,1", "run_dir=grid")
        wait_for(lambda: "MaxSubmitJobPerUserLimit" in driver.log.read_text())
        cluster.ask("scancel", 1)
        job_id = wait_for(lambda: user.runs("grid")[1].record().get("job_id"))
        assert list(cluster.queue()) == [job_id]


@pytest.mark.slow
def test_scancel_of_a_running_job_saves_and_stops(cluster):
    user, run = cluster.user, RunFolder(cluster.user.path / "run")
    (user.path / "pause").write_text("0.5")
    driver = user.start(*STEERED, *SLURM, "steps=100", "run_dir=run")
    wait_for(lambda: step(run) >= 1)
    cluster.ask("scancel", 1)
    assert f"Step {wait_for(lambda: driver.poll() and step(run))} is saved" in finish(driver, code=130)
    assert run.status() == (Status.CANCELLED, "by scancel")
    assert (starts(run), cluster.submissions(), cluster.queue(), user.processes()) == (1, 1, {}, [])


@pytest.mark.slow
def test_eval_and_adaptive_seeds_run_on_the_cluster(cluster):
    user = cluster.user
    user.run("eval", *SMALL, *SLURM, "run_dir=scores")
    assert RunFolder(user.path / "scores").evals() == [("test", 0)]
    # One round of 2 seeds has 6 labellings, so it can decide at a level above 1/3.
    settings = {"objective": "eval/reward", "seeds_per_round": 2, "max_rounds": 1, "alpha": 0.4}
    sweep = user.sweep(type="adastop", space={"reward.level": [1, 2]}, **settings)
    assert "You can log out" in user.run(sweep, *STEERED, *SLURM, "steps=1", "hardware.detach=true", "run_dir=study")
    wait_for(lambda: not cluster.queue(), seconds=600)
    assert (user.study("study")["status"], user.study("study")["adastop"]["winner"]) == ("finished", "reward.level=2")


@pytest.mark.slow
def test_a_recipe_gives_each_stage_its_hardware_and_a_dialogue_survives_a_preemption(cluster):
    user = cluster.user
    own = ("recipe.both.hardware.nodes=2", "recipe.revise.steps=2", "recipe.both.steps=40", "checkpoint.every=2")
    small = ("recipe.size=small", "batch.prompts=4", "batch.samples=4", "eval.problems=8", "episode.patience=null")
    driver = user.start("recipe=score", *SLURM, *own, *small, "tracking.enabled=false", "run_dir=chain")
    second = wait_for(lambda: next((run for run in user.runs("chain") if run.record()["stage"] == "both"), None))
    wait_for(lambda: step(second) >= 3)
    cluster.preempt()
    finish(driver)
    logs = {run.record()["stage"]: (run.path / "log.txt").read_text() for run in user.runs("chain")}
    assert "2 ranks" in logs["both"] and "Resuming after step" in logs["both"] and "2 ranks" not in logs["revise"]
    assert [line["step"] for line in second.metrics()] == list(range(41)) and second.metrics()[-1]["env/turns"] == 2


AGENT = """
import json, os, sys, urllib.request

body, headers = json.dumps({"prompt": input()}).encode(), {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/completions", body, headers)
sys.stdout.write(json.load(urllib.request.urlopen(request))["choices"][0]["text"])
"""


@pytest.mark.slow
def test_an_agents_command_runs_in_its_sandbox_on_two_nodes(cluster):
    user, short = (
        cluster.user,
        ("steps=2", "batch.prompts=2", "batch.samples=4", "eval.every=0", "sampling.max_tokens=4"),
    )
    (user.path / "agent.py").write_text(AGENT)
    words = ("model=tiny", "data=toy", "reward=random", "env=agent", "env.command=python agent.py", "run_dir=run")
    finish(user.start(*words, *SLURM, *short, "hardware.nodes=2", "tracking.enabled=false"))
    lines = RunFolder(user.path / "run").metrics()[1:]
    assert [(line["env/turns"], line["score/unscored"]) for line in lines] == [(1, 0)] * 2
