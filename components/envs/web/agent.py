"""The policy acts on web pages, one action a turn, as in WebAgent-R1 (Wei et al. 2025)."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from components.data.cells import column
from components.envs.base import Env, Prompt, Step
from components.envs.web.browser import ORIGIN, Browser
from components.errors import ConfigError
from components.rewards.qa import normalised
from components.rewards.scoring.failures import refuse_tasks
from components.types import Exchange, Task
from components.utils.bounds import Positive, PositiveInt
from components.utils.event_loop import on_shared_loop
from components.utils.optional import require
from components.utils.thinking import without_thinking

if TYPE_CHECKING:
    from components.models.chat.prompts import PromptFormat

_USAGE = (
    'Reply with one action on the page: click(N), type(N, "TEXT"), select(N, "OPTION") or back(), where N is the '
    'number of an element. When you are done, reply with answer("TEXT").'
)
_ACTION = re.compile(
    r"""\b(click|type|select|back|answer)\(\s*(\d{1,6}(?=\s*[,)]))?\s*,?\s*(?:"([^"]*)"|'([^']*)')?\s*\)"""
)
_PAGE = "\n\nThe page:\n"


class WebAgent(Env):
    """The pages are the files of the folder `path`. An episode ends with answer(…), and earns 1 or 0.

    It succeeds if the row's `check`, JavaScript that runs in the last page, is true, and if it gives the row's answer,
    for whichever of the two the row has. The policy reads only the newest page, with `placeholder` for each earlier
    one.
    """

    shared = ("_browser",)
    rewrites_history = True

    def __init__(
        self,
        path: str | None = None,
        placeholder: str = "(an earlier page)",
        page_characters: PositiveInt = 2000,
        action_timeout: Positive = 5.0,
        sample: Callable[[], Mapping[str, str]] | None = None,
    ) -> None:
        if path and not Path(path).is_dir():
            raise ConfigError(f"env.path={path} is not a folder. Give one with an index.html.")
        if not (path or sample):
            raise ConfigError("The web agent needs pages: add env.path=FOLDER.")
        self.placeholder, self.page_characters, self.action_timeout = placeholder, page_characters, action_timeout
        self._browser = Browser(sample() if sample and not path else Path(str(path)))
        self._context: Any = None

    def check(self, tasks: Sequence[Task]) -> None:
        require("playwright", "playwright", "env=web_agent")
        faults = [(task, "it has neither") for task in tasks if not (task.answer or column(task, "check"))]
        refuse_tasks(faults, "The web agent's success cannot be told", "Give each row an answer or a `check`.")

    def start(self, text: "PromptFormat") -> None:
        on_shared_loop(self._browser.launch()).result()

    def shut_down(self) -> None:
        on_shared_loop(self._browser.close()).result(30)

    async def reset(self, task: Task, seed: int) -> str:
        self._task, self._context = task, await self._browser.new_context()
        await (await self._context.new_page()).goto(f"{ORIGIN}/{str(column(task, 'start') or '').lstrip('/')}")
        self._opening = f"{task.prompt_text}\n\n{_USAGE}{_PAGE}"
        return self._opening + await self._outline()

    async def step(self, action: str) -> Step:
        from playwright.async_api import Error

        if not (found := _ACTION.findall(without_thinking(action))):
            return Step(f"{_USAGE}{_PAGE}{await self._outline()}", valid=False)
        name, number, double_quoted, single_quoted = found[0]
        if name == "answer":
            succeeded = len(found) == 1 and await self._has_succeeded(double_quoted or single_quoted or number)
            return Step(reward=float(succeeded), done=True, correct=succeeded)
        try:
            has_worked = await self._act(name, number, double_quoted or single_quoted)
        except Error:
            has_worked = False
        opening = "" if has_worked else f"That did not work.{_PAGE}"
        return Step(opening + await self._outline(), calls=1, failed_calls=int(not has_worked))

    def history(self, prompt: Prompt, exchanges: Sequence[Exchange]) -> tuple[Prompt, Sequence[Exchange]]:
        hidden = [replace(each, observation=[{"role": "user", "content": self.placeholder}]) for each in exchanges[:-1]]
        return self._opening + self.placeholder, [*hidden, exchanges[-1]]

    def cut_short(self) -> Step:
        return Step(correct=False)

    async def close(self) -> None:
        if self._context:
            await self._context.close()

    @property
    def _page(self) -> Any:
        return self._context.pages[-1]

    async def _act(self, name: str, number: str, text: str) -> bool:
        page, timeout = self._page, 1000 * self.action_timeout
        element = page.locator(f'[data-baton="{number}"]')
        if name == "back":
            await page.go_back(timeout=timeout)
            if not page.url.startswith(ORIGIN):  # The blank page of a new tab.
                await page.go_forward(timeout=timeout)
                return False
        elif not await element.count():
            return False
        elif name == "click":
            await element.click(timeout=timeout)
        else:
            await (element.fill if name == "type" else element.select_option)(text, timeout=timeout)
        await self._page.wait_for_load_state(timeout=timeout)
        return True

    async def _outline(self) -> str:
        outline = await self._page.evaluate(Path(__file__).with_name("outline.js").read_text(encoding="utf-8"))
        return str(outline)[: self.page_characters] or "(empty)"

    async def _has_succeeded(self, answer: str) -> bool:
        from playwright.async_api import Error

        if self._task.answer and normalised(answer) != normalised(self._task.answer):
            return False
        try:
            return bool(await self._page.evaluate(str(column(self._task, "check") or "true")))
        except Error as error:
            if "SyntaxError" in str(error):  # The row is at fault, and the episode is not scored.
                raise
            return False  # As where the check reads an element of a page that the policy did not reach.
