"""The `ui` command, and MLflow's real pages in a browser."""

import re
import signal
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
import requests

from components.errors import BatonError
from orchestrator.commands import ui
from orchestrator.tracking.progress import Progress
from tests.browser import open_page
from tests.orchestrator.tracking.folders import make_run, make_study
from tests.orchestrator.tracking.probes import is_gone, mirror, start_python, wait_until


@contextmanager
def open_ui(ending: signal.Signals) -> Iterator[tuple[psutil.Process, str]]:
    """The command's process, and the link that it prints. The signal that ends it must leave no process."""
    with start_python("from orchestrator.commands.ui import main; sys.exit(main(['--port', '0']))") as command:
        try:
            link = next(line.split()[1] for line in command.stdout or () if line.startswith("Open "))
            process = psutil.Process(command.pid)
            children = process.children(recursive=True)
            yield process, link
            command.send_signal(ending)
            assert command.wait(60) == (-ending if ending == signal.SIGKILL else 0)
            wait_until(lambda: all(map(is_gone, children)), timeout=30)
        finally:
            command.kill()


def test_ui_listens_on_loopback_only_and_leaves_no_process(outputs: Path) -> None:
    with open_ui(signal.SIGKILL) as (command, link):
        children = command.children(recursive=True)
        sockets = [entry for process in (command, *children) for entry in process.net_connections()]
        assert {entry.laddr.ip for entry in sockets if entry.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
        assert len(children) == 2  # The server and the mirror.
        with urllib.request.urlopen(link) as answer:
            assert b"<title>MLflow</title>" in answer.read()


def test_without_the_secret_no_run_can_be_read_or_deleted(outputs: Path) -> None:
    folder = make_run(outputs / "a")
    mirror(outputs)
    run = {"run_id": folder.record()["mlflow_run_id"]}
    with open_ui(signal.SIGTERM) as (command, link), requests.Session() as owner:
        site, secret = re.findall(r"(.*)/\?login=([\w-]+)", link)[0]
        assert not any(secret in " ".join(child.cmdline()) for child in command.children())
        guesses = [{}, {"Authorization": "Bearer wrong"}, {"Cookie": f"baton_ui_{site.rpartition(':')[2]}=wrong"}]
        for headers in guesses:
            for api in ("api", "ajax-api"):
                runs = f"{site}/{api}/2.0/mlflow/runs"
                assert requests.get(f"{runs}/get", run | {"login": ""}, headers=headers).status_code == 401
                assert requests.post(f"{runs}/delete", json=run, headers=headers).status_code == 401
            for path in ("", "graphql", "get-artifact", "static-files/index.html"):
                assert requests.get(f"{site}/{path}", run | {"path": "config.yaml"}, headers=headers).status_code == 401

        assert owner.get(link).ok
        from_another_page = {"Origin": "http://127.0.0.1:1"}
        assert owner.post(f"{runs}/delete", json=run, headers=from_another_page).status_code == 401
        assert owner.get(f"{runs}/get", params=run).json()["run"]["info"]["lifecycle_stage"] == "active"
        assert requests.post(f"{runs}/delete", json=run, headers={"Authorization": f"Bearer {secret}"}).ok


def test_ui_explains_what_stands_in_its_way(
    silent_port: str, closed_port: str, monkeypatch: pytest.MonkeyPatch
) -> None:
    port = silent_port.partition(":")[2]
    with pytest.raises(BatonError, match=f"Port {port} is taken.*ui --port {int(port) + 1}"):
        ui.main(["--port", port])
    with pytest.raises(BatonError, match="Check --host and --port"):
        ui.main(["--port", "70000"])
    with pytest.raises(BatonError, match="nowhere holds no run"):
        ui.main(["nowhere"])
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://{closed_port}")
    with pytest.raises(BatonError, match=f"{closed_port} cannot be reached"):
        ui.main([])
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "mlruns")
    with pytest.raises(BatonError, match="a tracking URI looks like sqlite:///"):
        ui.main([])


@pytest.mark.slow
def test_a_user_selects_runs_and_reaches_their_comparison(outputs: Path) -> None:
    grid = make_study(outputs / "betas", kind="grid")
    for beta in (0.25, 0.5):
        make_run(grid / str(beta), swept={"algo.beta": beta}, config={"algo": {"beta": beta}})
    mirror(outputs)

    with open_page(width=1800) as page, open_ui(signal.SIGTERM) as (_, link):
        page.set_default_timeout(120_000)
        make_run(outputs / "later")  # It starts while the UI is open.
        wait_until(lambda: Progress.load(outputs / "later").stamp)
        assert page.goto(link.partition("?")[0]).status == 401
        page.goto(link)
        assert "login" not in page.url
        page.reload()  # Logged in by the cookie alone.
        rows = [page.get_by_role("row").filter(has_text=f"algo.beta={beta}") for beta in (0.25, 0.5)]
        for column, values in {
            "params.`algo.beta`": {"0.25", "0.5"},
            "params.`algo`": {"grpo"},
            "metrics.`reward/mean`": {"0.375"},
        }.items():
            cells = page.locator(f'[role=gridcell][col-id="{column}"]')
            cells.first.wait_for()
            assert set(cells.all_inner_texts()) - {"-"} == values

        for row in rows:
            row.get_by_role("checkbox", name="row selection").check()
        page.get_by_role("button", name="Compare", exact=True).click()
        page.get_by_text(re.compile("Comparing 2 Runs")).first.wait_for()
        betas = page.get_by_role("row").filter(has=page.get_by_text("algo.beta", exact=True))
        assert sorted(betas.first.inner_text().split()) == ["0.25", "0.5", "algo.beta"]

        page.goto(f"{link}?compareRunsMode=CHART")
        chart = page.get_by_test_id("experiment-view-compare-runs-card").filter(has_text="reward/mean").first
        chart.locator(".scatterlayer .trace").nth(2).wait_for(state="attached")  # Three runs' curves on one chart.
