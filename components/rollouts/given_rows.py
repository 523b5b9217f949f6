"""Checks the rows of an offline run before it starts: which fit the model's context, and what is trained on."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from components.data.conversations import reasoning_and_text
from components.data.given import Response
from components.errors import DataError
from components.models.chat.chat_template import (
    ANSWER,
    CALL,
    CALL_RESULT,
    QUESTION,
    RESULT,
    SAID,
    ChatTemplate,
)
from components.models.chat.given_replies import WrittenReply, encode_reply, write_response
from components.models.chat.prompts import PromptFormat
from components.rollouts.offline import Offline
from components.types import IMAGE_MARK, Message, Task, text_of

_SHOWN = 400
"""Characters of an example's prompt, and of its response."""


@dataclass
class GivenRows:
    """Checks rows, and collects what the start-up summary reports about them."""

    rollout: Offline
    text: PromptFormat
    skips_bad_rows: bool = False
    rejected: dict[str, str] = field(default_factory=dict)
    """By task id, why the chat template cannot render the row. It is filled only if bad rows are skipped."""
    longest: int = 0
    """The number of tokens, prompt included, of the row with the longest text among those that fit."""
    columns: Counter[str] = field(default_factory=Counter)
    """The number of rows, by the columns that their responses come from."""
    _longest_text: int = 0
    _plain: dict[tuple[str, ...], tuple[int, set[str]]] = field(default_factory=dict)
    """By sequence of roles, the bytes of the longest text-only conversation that is known to fit, and its remarks."""
    _unused: dict[str, None] = field(default_factory=dict)
    _remarks: Counter[str] = field(default_factory=Counter)

    def fit(self, tasks: Sequence[Task]) -> list[bool]:
        """Whether each row fits the model's context. Raises `DataError` for one that the template cannot write."""
        return [self._fits(task) for task in tasks]

    def notes(self) -> list[str]:
        """Messages about the parts of the rows that are not trained on, or that the chat template changes."""
        notes = [f"{remark} ({count:,} of the rows)." for remark, count in self._remarks.items()]
        if self._unused:
            listed = ", ".join(repr(name[:40]) for name in list(self._unused)[:20])
            notes.append(f"The model is neither shown nor trained on the text of these columns: {listed}.")
        return notes

    def summary(self, tasks: Sequence[Task]) -> list[tuple[str, str]]:
        """Labelled lines that name the trained columns, and show one response as the model will see it."""
        named = ", or ".join(columns for columns, _ in (+self.columns).most_common())
        size = f"rows of up to about {self.longest:,} tokens" if self.longest else ""
        trained = "; ".join(filter(None, [named and f"the responses in {named}", size]))
        lines = [("Trains on", trained)] if trained else []
        return lines + self._example(tasks)

    def _example(self, tasks: Sequence[Task]) -> list[tuple[str, str]]:
        """Show the first row's best response, or the last of equally good ones, with the prompt before it."""
        listed = ([reply for group in self.rollout.replies(task) for reply in group] for task in tasks)
        if not (replies := next(filter(None, listed), None)):
            return []
        asked, response, _ = max(reversed(replies), key=lambda reply: reply[2])
        sequence = self.rollout.episode(asked, response, self.text).sequences()[-1]
        tokens, (start, _) = sequence.tokens.tolist(), sequence.spans[-1]
        read, trained = tokens[:start], tokens[start:]
        return [("Example prompt", self._shown(read)), ("Its response", self._shown(trained))]

    def _shown(self, tokens: Sequence[int]) -> str:
        runs = itertools.groupby(tokens, key=lambda token: token < 0)
        text = "".join(IMAGE_MARK if is_image else self.text.tokenizer.decode(list(run)) for is_image, run in runs)
        return repr(text if len(text) <= _SHOWN else f"{text[: _SHOWN // 2]} … {text[-_SHOWN // 2 :]}")

    def _fits(self, task: Task) -> bool:
        remarks: set[str] = set()
        try:
            replies = (reply for group in self.rollout.replies(task) for reply in group)
            if not all(self._response_fits(asked, response, remarks) for asked, response, _ in replies):
                return False
        except DataError as error:
            if not self.skips_bad_rows:
                raise
            self.rejected[task.id] = str(error)
            return True
        sources = self.rollout.sources(task)
        used = dict.fromkeys(name for source in sources for name in source.columns)
        self.columns[" and ".join(map(repr, used))] += bool(used)
        self._unused |= dict.fromkeys(name for source in sources for name in source.unused if name not in used)
        self._remarks.update(remarks)
        return True

    def _response_fits(self, task: Task, response: Response, remarks: set[str]) -> bool:
        """Rendering takes a millisecond, so plain text is not rendered if a longer one with the same roles was."""
        plain = _plain_shape(task, response)
        if plain and plain[0] in self._plain and plain[1] <= self._plain[plain[0]][0]:
            remarks |= self._plain[plain[0]][1]
            return True
        written = write_response(self.text, task, response)
        own = {remark for each in written for remark in _remarks(self.text.template, each)}
        remarks |= own
        if plain and len((written[0].prompt + written[0].reply).encode()) + 8 <= (self.text.context or math.inf):
            self._plain[plain[0]] = plain[1], own
        return all(map(self._reply_fits, written))

    def _reply_fits(self, written: WrittenReply) -> bool:
        # A token has at least one byte, so most rows need not be encoded to know that they fit.
        size, context = len((written.prompt + written.reply).encode()) + 8, self.text.context
        if context and self.text.cannot_fit(written.prompt + written.reply, context):
            return False
        if size <= min(context or size, self._longest_text) and not written.task.images:
            return True
        length = sum(map(len, encode_reply(self.text, written)))
        if context and length > context:
            return False
        self.longest, self._longest_text = max(self.longest, length), max(self._longest_text, size)
        return True


def _plain_shape(task: Task, response: Response) -> tuple[tuple[str, ...], int] | None:
    """The roles and the bytes of a text-only conversation, or None if it has tools, images or special tokens."""
    messages = [*task.messages, {"role": "assistant", "content": response}]
    if task.tools or task.images or not all(len(each) == 2 and isinstance(each["content"], str) for each in messages):
        return None
    text = "".join(each["content"] for each in messages)
    if any(marker in text for marker in ("think>", "THINK]", "<|", "|>")):
        return None
    return tuple(each["role"] for each in messages), len(text.encode())


def _remarks(template: ChatTemplate | None, written: WrittenReply) -> list[str]:
    """Describe any changes that the chat template makes to this reply and that the user may not expect."""
    message, remarks = written.message, []
    if written.has_added_thought:
        remarks.append("The chat template writes no reasoning, so it is trained in a think block before the answer")
    if template is None:
        return remarks
    if message.get("tool_calls") and reasoning_and_text(message)[1].strip() and not _writes(template, "content"):
        remarks.append("The chat template leaves out the text beside a tool call, so that is not trained")
    elif "".join(template.split_reasoning(message)[1].split()) not in "".join(written.reply.split()):
        remarks.append("The chat template changes or shortens the text of a reply, which is trained as it writes it")
    for role in {each["role"] for each in written.task.messages if text_of(each.get("content") or "")}:
        if role in ("system", "developer", "tool") and not _writes(template, role):
            remarks.append(f"The chat template leaves out messages of the role {role}, so the model does not see them")
    return remarks


@functools.lru_cache(maxsize=16)
def _writes(template: ChatTemplate, what: str) -> bool:
    """Whether the template writes a message of that role or, for `content`, the text of a reply that has calls."""
    if what == "content":
        return SAID in template.probe(QUESTION, CALL | {"content": SAID})
    told: Message = {"role": what, "content": RESULT}
    return RESULT in template.probe(*((QUESTION, CALL, CALL_RESULT) if what == "tool" else (told, QUESTION)), ANSWER)
