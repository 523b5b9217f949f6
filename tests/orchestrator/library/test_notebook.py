"""The example notebook, in a real kernel."""

import json
import signal
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell

import baton
from components.utils.processes import child_environment

NOTEBOOK = Path(__file__).parents[3] / "examples" / "own_reward.ipynb"

_WITHOUT_MLFLOW = """
import functools
baton.train, baton.evaluate = (functools.partial(f, "tracking.enabled=false") for f in (baton.train, baton.evaluate))
"""
_INTERRUPTED = """
import pathlib, time

def waits(response, episode):
    if pathlib.Path("again/checkpoints/step_000001").exists() and not pathlib.Path("waiting").exists():
        pathlib.Path("waiting").touch()
        print("now")
        time.sleep(600)
    return len(response)

def call():
    words = ["steps=3", "batch.prompts=4", "sampling.max_tokens=3", "checkpoint.every=1", "eval.every=0"]
    words += ["fast_path.background_saving=false"]
    return baton.train(*words, model="tiny", data=data, reward=waits, run_dir="again")

stopped = call()
assert (stopped.status, stopped.reason, stopped.metrics[-1]["step"]) == ("stopped", "interrupted by Ctrl-C", 1)
"""


class _InterruptingClient(NotebookClient):
    """Presses the stop button when a cell prints "now"."""

    def process_message(self, message, cell, index):
        if "now" in message["content"].get("text", "").splitlines():
            self.km.provisioner.process.send_signal(signal.SIGINT)
        return super().process_message(message, cell, index)


@pytest.mark.slow
def test_the_notebook_trains_and_plots_and_its_kernel_outlives_an_interrupt(tmp_path):
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    notebook.cells.insert(2, new_code_cell(_WITHOUT_MLFLOW))
    notebook.cells += [new_code_cell(_INTERRUPTED), new_code_cell("call()")]
    client = _InterruptingClient(notebook, timeout=500, resources={"metadata": {"path": tmp_path}})
    variables = child_environment({"IPYTHONDIR": str(tmp_path / "ipython")})
    variables.pop("MPLBACKEND", None)
    client.execute(env=variables)

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    shown = [output["data"] for output in outputs if "data" in output]
    bars = [each["text/plain"].split()[0] for each in shown if "<progress" in each.get("text/html", "")]
    assert bars == ["30/30", "100/100", "1/3", "3/3"]
    assert any("image/png" in each for each in shown)
    assert "\\u001b" not in json.dumps(outputs) and "\\r" not in json.dumps([each.get("text") for each in outputs])
    assert "Resuming after step 1" in notebook.cells[-1].outputs[0]["text"]
    assert baton.load_run(tmp_path / "again").status == "finished"
    rewards = [line["reward/mean"] for line in baton.load_run(tmp_path / "outputs/last_digit").metrics[1:]]
    assert rewards[-1] > rewards[0] + 0.1
