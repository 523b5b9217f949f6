"""The web agent, in real Chromium."""

import shutil
import socket
from contextlib import contextmanager

import pytest

from components.data.generated.shop import ShopTasks, pages, price_of
from components.envs.web.agent import WebAgent
from tests.dialogues import play, saying
from tests.plans import TEXT, task

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium on PATH")


@contextmanager
def started(**settings):
    env = WebAgent(**settings)
    env.start(TEXT)
    try:
        yield env
    finally:
        env.shut_down()


def played(env, of, *actions):
    (episode,), _, engine = play(env, saying(*actions), [of], max_turns=len(actions), max_tokens=9000, patience=None)
    return episode, engine.contexts


def test_it_succeeds_by_the_page_or_the_answer_and_each_turn_is_trained_under_the_page_that_it_saw():
    tasks = {each.prompt: each for each in ShopTasks(validation_size=0, test_size=0).load().train}
    order, price = tasks["Order 3 of the mango."], tasks["What is the price of the mango?"]
    with started(sample=pages) as env:
        episode, contexts = played(env, order, "click(2)", "click(2)", 'type(1, "3")', "click(2)", 'answer("done")')
        assert episode.outcome.reward == 1 and "[1] number: Quantity = 3" in contexts[3]
        assert "link: fruit" in contexts[0] and "link: fruit" not in contexts[1] and "link: mango" not in contexts[2]
        assert contexts[2].count("(an earlier page)") == 2
        assert [TEXT.decode(episode.context_at(turn.start, turn.start)) for turn in episode.turns] == contexts
        assert played(env, order, 'answer("done")')[0].outcome.reward == 0  # Each episode has storage of its own.
        episode, contexts = played(env, price, "back()", "click(9)", "hello", f"answer({price_of('mango')})")
        assert [(each.failed_calls, each.valid) for each in episode.exchanges[:3]] == [(1, True), (1, True), (0, False)]
        assert episode.outcome.correct and "link: fruit" in contexts[3]


def test_it_cannot_leave_its_pages(tmp_path):
    (site := tmp_path / "site").mkdir()
    (tmp_path / "secret.html").write_text("the secret")
    (site / "link.html").symlink_to(tmp_path / "secret.html")
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
        targets = [f"http://{address}/", f"file://{tmp_path}/secret.html", "..%2fsecret.html", "link.html"]
        script = f"fetch('http://{address}/'); new WebSocket('ws://{address}/')"
        links = "".join(f'<a href="{target}">out</a>' for target in targets)
        (site / "index.html").write_text(f'home {links}<img src="http://{address}/"><script>{script}</script>')
        with started(path=str(site)) as env:
            _, contexts = played(env, task(), "click(1)", "click(2)", "click(3)", "back()", "click(4)", 'answer("")')
        server.settimeout(0.2)
        with pytest.raises(TimeoutError):
            server.accept()
    assert ["home" in each for each in contexts] == [True, True, True, False, True, False]
    assert not any("the secret" in each for each in contexts) and "no such page" in contexts[-1]
