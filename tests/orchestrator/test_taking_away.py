"""What leaves Baton for a paper or for the hub: figures, and exports with their model card."""

import base64
import csv
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import torch
from huggingface_hub import ModelCard, constants
from PIL import Image
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

from components.models.precision_of_files import convert_files
from components.statistics.sampling import summarise
from orchestrator.runs.files import read_lines
from tests.families import save_family
from tests.runs import assert_same_run, command, train

pytestmark = pytest.mark.usefixtures("project")


def own_part(prompt, response, answer):
    return {"reward": float(response == answer), "size": len(response)}


def test_a_figure_has_one_panel_the_users_labels_and_each_runs_data(capsys):
    words = ("reward=custom", f"reward._target_={__name__}.own_part", "steps=2", "eval.every=0")
    runs = {
        (algo, seed): train(Path(f"grid/{algo}{seed}").absolute(), *words, f"algo={algo}", f"seed={seed}")
        for algo, seed in [("grpo", 0), ("grpo", 1), ("rloo", 0)]
    }
    asked = [
        "figure",
        "grid",
        "--metric",
        "reward/size",
        "--metric",
        "length/mean",
        "--rename",
        "algo=rloo",
        "Ours $x$",
    ]
    assert command(*asked, "--rename", "reward/size", "Size", "--format", "svg") == 0
    drawn = Path("grid/figures/reward_size.svg").read_text()
    assert (
        'width="234pt"' in drawn and drawn.count('id="axes_') == 1 and "Ours $x$" in drawn and "<!-- Size -->" in drawn
    )
    with Path("grid/figures/reward_size.csv").open() as file:
        header, *rows = csv.reader(file)
    assert header == ["curve", "run", "seed", "step", "reward/size"]
    assert [(row[0], int(row[2]), int(row[3]), float(row[4])) for row in rows] == [
        ({"grpo": "algo=grpo", "rloo": "Ours $x$"}[algo], seed, line["step"], line["reward/size"])
        for (algo, seed), run in runs.items()
        for line in run.metrics()[1:]
    ]
    assert command(*asked, "--against", "tokens", "--format", "png", "--size", "2", "1.5") == 0
    assert Image.open("grid/figures/length_mean_by_tokens.png").size == (600, 450)
    assert command(*asked, "--rename", "rloo", "x") == 2 and "There are: 'algo=grpo'" in capsys.readouterr().err


def test_an_export_has_its_dtype_and_a_card_whose_command_repeats_the_run(project, saved_model):
    base = project / "private folder" / "base"
    base.parent.mkdir()
    base.symlink_to(saved_model("llama"))
    run = train(project / "run", f"model.path={base}", "algo=rloo", "steps=2")
    assert command("export", run.path, "half", "--dtype", "bfloat16") == 0
    trained, exported = (AutoModelForCausalLM.from_pretrained(each) for each in (run.model_dir, "half"))
    assert (trained.dtype, exported.dtype) == (torch.float32, torch.bfloat16)
    assert all(
        ours.equal(theirs.bfloat16()) for ours, theirs in zip(exported.parameters(), trained.parameters(), strict=True)
    )

    card, score = ModelCard.load("half/README.md"), summarise(read_lines(run.eval_file("validation", 2)))["pass_at_1"]
    assert card.data.library_name == "transformers" and "`algo=rloo`" in card.text and "private" not in card.content
    assert f"{score['value']:.1%} ({score['low']:.1%} to {score['high']:.1%})" in card.text
    Path("base").symlink_to(base)
    _, *words = card.text.split("```bash\n")[1].splitlines()[0].split()
    assert command(*words, "run_dir=again", "tracking.enabled=false", "checkpoint.every=2") == 0
    assert_same_run(type(run)(project / "again"), run)


def test_a_router_keeps_its_precision_and_float16_does_not_overflow_unseen(tmp_path):
    convert_files(folder := save_family("glm4_moe", tmp_path / "model"), "float16", trust_remote_code=False)
    weights = load_file(folder / "model.safetensors")
    kinds = {(name.endswith(("correction_bias", ".gate.weight")), each.dtype) for name, each in weights.items()}
    assert kinds == {(True, torch.float32), (False, torch.float16)}
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    model.lm_head.weight.data[0, 0] = 1e6
    model.save_pretrained(folder)
    with pytest.raises(Exception, match="too large for float16"):
        convert_files(folder, "float16", trust_remote_code=False)


class Hub(BaseHTTPRequestHandler):
    """A stand-in for the hub's four routes of an upload. The client is the real one."""

    def do_POST(self):
        body, url = self.rfile.read(int(self.headers["Content-Length"])), f"http://{self.headers['Host']}/me/model"
        answer = {"url": url, "commitUrl": f"{url}/commit/1", "commitOid": "1"}
        if self.path.endswith("/repos/create"):
            self.server.created = json.loads(body)
        elif "/preupload/" in self.path:
            answer["files"] = [
                each | {"uploadMode": "regular", "shouldIgnore": False} for each in json.loads(body)["files"]
            ]
        elif "/commit/" in self.path:
            files = (each["value"] for each in map(json.loads, body.splitlines()) if each["key"] == "file")
            self.server.files |= {each["path"]: base64.b64decode(each["content"]) for each in files}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *unused):
        pass


def test_a_push_is_private_and_needs_a_token(project, monkeypatch, capsys):
    run = train(project / "run", "steps=1", "eval.every=0")
    monkeypatch.delenv("HF_TOKEN", raising=False)
    monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(project / "no token"))
    assert command("export", run.path, "model", "--push", "me/model") == 2 and "HF_TOKEN" in capsys.readouterr().err
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        hub.files = {}
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
        monkeypatch.setenv("HF_TOKEN", "made-up")
        code = command("export", run.path, "model", "--push", "me/model")
        hub.shutdown()
    assert code == 0 and hub.files == {file.name: file.read_bytes() for file in Path("model").iterdir()}
    assert hub.created.get("private", hub.created.get("visibility") == "private") is True
