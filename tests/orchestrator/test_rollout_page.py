"""`rollouts.jsonl`, its index, and the page in a browser."""

import json
import re
import signal
from contextlib import contextmanager

import pytest
import requests

from orchestrator.runs.files import append_lines, drop_lines_from, read_lines
from orchestrator.runs.folder import RunFolder
from orchestrator.viewer.index import Query, RolloutIndex
from tests.browser import open_page
from tests.orchestrator.tracking.probes import start_python
from tests.runs import start, train, wait_for

HOSTILE = "<img src=x onerror=\"document.title='run'\"> & </pre>\u2028ünï"


def line(step, group, task, reward, **more):
    usual = {"task_id": task, "prompt": f"Prompt {task}", "response": "", "correct": None, "stop_reason": "stop"}
    return {"step": step, "group": group, **usual, "reward": reward, **more}


def lucky_or_broken(prompt, response, answer):
    if response[:1] in ("1", "2", "3"):
        raise ValueError("too small")
    return {"reward": float(len(response)), "half": 0.5}


def test_a_run_keeps_whole_groups_with_their_advantages_and_errors(tmp_path):
    words = ["reward=custom", f"reward._target_={__name__}.lucky_or_broken", "guard.check_reward=0", "algo=dr_grpo"]
    run = train(tmp_path / "run", *words, "log.rollouts=9", "steps=2")
    lines = list(read_lines(run.rollouts_file))
    assert [(each["step"], each["group"]) for each in lines] == [
        (s, g) for s in (1, 2) for g in range(3) for _ in range(4)
    ]
    for first in range(0, len(lines), 4):
        scored = [each for each in lines[first : first + 4] if each["reward"] is not None]
        mean = sum(each["reward"] for each in scored) / len(scored)
        assert [each["advantage"] for each in scored] == pytest.approx(
            [each["reward"] - mean for each in scored], abs=1e-4
        )
        assert all(each["parts"]["half"] == 0.5 and each["prompt"].endswith(each["answer"]) for each in scored)
    failed = [each for each in lines if each["reward"] is None]
    assert failed and all("too small" in each["error"] and each["advantage"] is None for each in failed)
    assert all(len(each["tokens"]) == len(each["logprobs"]) and max(each["logprobs"]) < 0 for each in lines)


def test_the_index_follows_a_file_that_grows_is_half_written_and_is_cut_by_a_resume(tmp_path):
    index = RolloutIndex(file := tmp_path / "rollouts.jsonl")

    def found(order="oldest", **query):
        return [(each.key[0], each.key[2], each.rewards) for each in index.search(Query(**query), order)]

    assert found() == []
    append_lines(
        file, [line(1, 0, "a", 0), line(1, 0, "a", 1, response="Ünï\u2028"), line(1, 1, "a", None), line(2, 0, "b", 3)]
    )
    half = json.dumps(line(2, 0, "b", 5, stop_reason="length")) + "\n"
    with file.open("a") as stream:
        stream.write(half[:20])
        stream.flush()
        assert found("highest") == [(2, "b", [3]), (1, "a", [0, 1]), (1, "a", [None])]
        stream.write(half[20:])
    assert found(first_step=2) == found(stop_reason="length") == found(least_reward=4) == [(2, "b", [3, 5])]
    assert found(text="üNÏ") == found(task="a", most_reward=0) == [(1, "a", [0, 1])] and not found(
        text="ü", most_reward=0
    )
    assert [each["response"] for each in index.episodes(0)] == ["", "Ünï\u2028"]
    drop_lines_from(file, 2)
    append_lines(file, [line(2, None, task, 7) for task in "ccd"])  # 0.1.0 numbered no groups.
    assert found("newest")[:3] == [(2, "c", [7, 7]), (2, "d", [7]), (1, "a", [0, 1])]


@contextmanager
def serving(*arguments):
    with start_python(
        f"from orchestrator.commands.ui import main; sys.exit(main({['--port', '0', *arguments]}))"
    ) as ui:
        try:
            yield next(each.split()[1] for each in ui.stdout if "/rollouts/" in each)
            ui.send_signal(signal.SIGTERM)
            assert ui.wait(60) == 0
        finally:
            ui.kill()


@pytest.mark.integration
def test_a_user_follows_a_live_run_filters_it_and_reads_a_group(project):
    from playwright.sync_api import expect

    run = RunFolder(project / "outputs" / "live")
    training = start(run.path, "steps=100000", "eval.every=0", "checkpoint.every=0", "data.limit=6", "optim.lr=0")
    try:
        wait_for(lambda: run.rollouts_file.exists() and run.rollouts_file.stat().st_size > 20_000)
        with serving("--rollouts") as link, open_page() as page:
            site, errors = link.partition("?")[0], []
            assert {requests.get(site + path).status_code for path in ("", "runs", "groups", "page.js")} == {401}
            page.on("pageerror", errors.append)
            page.on("request", lambda request: request.url.startswith(site) or errors.append(request.url))
            page.goto(link)
            expect(page.locator("article")).to_have_count(4)
            expect(page.get_by_label("Run")).to_contain_text("live (running)")
            expect(page.locator("#count")).not_to_have_text(page.locator("#count").inner_text(), timeout=60_000)

            page.get_by_label("Last step").fill("1")
            expect(page.locator(".row")).to_have_count(4)
            page.locator(".row").nth(2).click()
            group = [each for each in read_lines(run.rollouts_file) if (each["step"], each["group"]) == (1, 2)]
            expect(page.locator("h1")).to_contain_text(f"Step 1, task {group[0]['task_id']}")
            assert page.locator("article > pre").all_text_contents() == [each["response"] for each in group]
            page.get_by_label("Colour tokens by").select_option("probability")
            assert page.locator(".token").all_text_contents() == [token for each in group for token in each["tokens"]]
            expect(page.locator(".token").first).to_have_attribute(
                "title", re.compile(r"probability 0\.\d+, advantage")
            )

            page.get_by_text("This task across training").click()
            expect(page.locator("#curve circle").nth(2)).to_be_visible()
            assert set(page.locator(".row .prompt").all_text_contents()) == {group[0]["prompt"]}
            training.kill()
            training.join()

            turns = [{"reply": "add(1)", "reward": 0, "observation": HOSTILE, "calls": 1, "failed_calls": 0}]
            with run.rollouts_file.open("a") as file:
                file.write("\n")  # The kill may have torn a line.
            append_lines(run.rollouts_file, [line(10**6, 0, "x", None, prompt=HOSTILE, turns=turns, error=HOSTILE)])
            page.get_by_role("searchbox", name="Task").fill("")
            page.get_by_label("Text").fill("ONERROR=")
            expect(page.locator("article h2")).to_have_text(["turn 1, 1 tool call", "tool result", "error"])
            page.reload()
            expect(page.locator("article pre")).to_have_count(3)
            assert page.locator("main pre").all_text_contents() == [HOSTILE, "add(1)", HOSTILE, HOSTILE]
            assert page.title() == "Rollouts" and not page.locator("img").count() and not errors
    finally:
        training.kill()
