"""How much a response's SVG looks like the task's image."""

from __future__ import annotations

import base64
import io
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from annotated_types import Ge, Le

from components.data.cells import UnfitRow
from components.data.images import decoded
from components.rewards.rows import RowChecked, said
from components.rewards.scoring.failures import not_scored
from components.sandbox.runner import Outcome, Runner
from components.sandbox.spec import Sandbox
from components.types import Episode, ImageSource, Score, Task
from components.utils.bounds import Share
from components.utils.optional import require

if TYPE_CHECKING:
    import numpy as np
    from PIL.Image import Image

_EMBEDDED = re.compile(r"<(?:\w+:)?(?:image|feImage)\b|<!ENTITY", re.IGNORECASE)


class SvgRender(RowChecked[ImageSource]):
    """R = max(0, 1 - E / E0), where E is the mean squared error between the rendered SVG and the task's first image.

    E0 is that of the image's own mean colour, so a blank picture earns 0. Both are scaled to `size` pixels a side.
    An SVG that does not render, or embeds an image, earns 0. It is rendered in the sandbox, without fonts.
    """

    name = "svg_render"
    advice = "Give each row the image to draw."
    uses_rank_resources = True

    def __init__(
        self,
        size: Annotated[int, Ge(8), Le(256)] = 64,
        threshold: Share = 0.9,
        sandbox: Sandbox = Sandbox(),  # noqa: B008
    ) -> None:
        self.size, self.threshold, self._runner = size, threshold, Runner(sandbox)

    def expected(self, task: Task) -> ImageSource:
        if not task.images:
            raise UnfitRow("it has no image")
        return task.images[0]

    def check(self, tasks: Sequence[Task]) -> None:
        super().check(tasks)
        require("resvg_py", "resvg-py", "reward=svg_render")
        self._runner.require()

    def score(self, episodes: Sequence[Episode]) -> list[Score]:
        outcomes = self._runner.map(self._render, [_svg_in(said(episode)) for episode in episodes])
        return [self._compared(outcome, each.task) for outcome, each in zip(outcomes, episodes, strict=True)]

    def close(self) -> None:
        self._runner.close()

    def _render(self, svg: str) -> Outcome:
        return self._runner.run("svg", {"svg": svg, "size": self.size}) if svg else Outcome()

    def _compared(self, outcome: Outcome, task: Task) -> Score:
        from PIL import Image

        if outcome.fault:
            return not_scored(outcome.fault)
        if not any(outcome.replies):
            return Score(0.0, False, {"renders": 0.0})
        drawn = self._pixels(Image.open(io.BytesIO(base64.b64decode(outcome.replies[0]))))
        target = self._pixels(decoded(self.expected(task)))
        blank = max(float(((target - target.mean(axis=(0, 1))) ** 2).mean()), 1e-6)
        reward = max(0.0, 1 - float(((target - drawn) ** 2).mean()) / blank)
        return Score(reward, reward >= self.threshold, {"renders": 1.0})

    def _pixels(self, image: Image) -> np.ndarray:
        import numpy as np

        return np.asarray(image.convert("RGB").resize((self.size, self.size)), float) / 255


def _svg_in(response: str) -> str:
    """From the first opening tag to the last closing one. It is empty if there is none, or if it embeds an image."""
    start, end = response.find("<svg"), response.rfind("</svg>")
    svg = response[start : end + len("</svg>")] if 0 <= start < end else ""
    return "" if _EMBEDDED.search(svg) else svg.encode(errors="replace").decode()
