"""The policy calls tools until it answers."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from annotated_types import MinLen

from components.envs.base import Env, Prompt, Step
from components.errors import ConfigError
from components.models.chat.chat_template import call_id
from components.models.chat.prompts import PromptFormat
from components.rewards.answers.blocks import tagged
from components.rewards.answers.markers import announcements, boxes
from components.tools.formats import Attempt, Unreadable
from components.tools.tool_prompt import ToolPrompt, by_messages, by_tags
from components.tools.toolbox import Result, Toolbox
from components.types import Task
from components.utils.bounds import PositiveInt
from components.utils.thinking import without_thinking

Text = Annotated[str, MinLen(1)]

_GAP = " [cut] "
_LONGEST_TOKEN = 32
"""The most characters that a token is assumed to have, which bounds how much of a result is tokenized."""


class ToolUse(Env):
    """A reply without a call ends the episode, and the run's reward scores it."""

    shared = ("tools", "_convention", "_tool_prompt", "_text")

    def __init__(
        self,
        tools: dict[str, Any] | None = None,
        format: Literal["auto", "hermes", "llama", "mistral", "qwen_xml", "tags"] = "auto",
        tags: dict[str, tuple[Text, Text] | None] | None = None,
        result: str = "<result>{result}</result>",
        usage: str | None = "{usage}",
        examples: Sequence[tuple[Text, Text]] | None = (),
        answer: Literal["any", "marked", "boxed", "tagged"] = "marked",
        reminder: str | None = None,
        max_calls: PositiveInt = 8,
        max_result_tokens: PositiveInt = 500,
    ) -> None:
        self.toolbox, self.format = Toolbox(tools or {}), format
        self.tags = {name: pair for name, pair in (tags or {}).items() if pair}
        self.result, self.usage, self.examples = result, usage or "", examples or ()
        self.answer, self.reminder = answer, reminder
        self.max_calls, self.max_result_tokens = max_calls, max_result_tokens
        if "{result}" not in result:
            raise ConfigError("env.result needs {result} where the result goes, as in '<result>{result}</result>'.")
        if self.tags and format != "tags":
            raise ConfigError(f"env.tags has no effect with env.format={format}. Add env.format=tags.")
        self._is_thinking, self._calls = False, 0

    def check(self, tasks: Sequence[Task]) -> None:
        for toolset in self.toolbox.toolsets.values():
            toolset.check(tasks)

    def start(self, text: PromptFormat) -> None:
        self.toolbox.start()
        signatures, self._text = self.toolbox.signatures, text
        uses_tags = self.format == "tags"
        self._convention = by_tags(signatures, self.tags) if uses_tags else by_messages(signatures, self.format, text)
        usage = self.usage.replace("{usage}", self._convention.usage).replace("{tools}", self._convention.listing)
        self._tool_prompt = ToolPrompt(usage.strip(), self.examples, text)
        self.tools = self._convention.schemas
        self.stop = [*self._convention.closings, *(["</answer>"] if self.answer == "tagged" else [])]

    def reset(self, task: Task, seed: int) -> Prompt | None:
        for toolset in self.toolbox.toolsets.values():
            toolset.reset(task, seed)
        return self._tool_prompt.before(task)

    def step(self, action: str) -> Step:
        reply = self._text.thinking.opening + action if self._is_thinking else action
        said, is_paused = without_thinking(reply), any(string in action for string in self.stop)
        self._is_thinking = is_paused and not any(string in said for string in self.stop)
        if self._is_thinking:  # It only thought of a tag, so the reply goes on.
            return Step("")
        if attempts := self._convention.read(said, self.toolbox.signatures):
            return self._call(attempts, said)
        if self._is_answer(said):
            return Step(done=True)
        return Step(self.reminder, valid=False) if self.reminder else Step(done=True, valid=False)

    def close(self) -> None:
        self.toolbox.close()

    def shut_down(self) -> None:
        self.toolbox.shut_down()

    def _call(self, attempts: list[Attempt], said: str) -> Step:
        """Make the calls in order, since a later one may build on an earlier one."""
        allowed, refused = attempts[: self.max_calls], len(attempts[self.max_calls :])
        results = [self.toolbox.run(attempt) for attempt in allowed]
        failed = refused + sum(result.failed for result in results)
        if refused:
            results.append(Result(f"Error: only the first {self.max_calls} calls of a reply are made."))
        texts = [self._cut(result.text, self.max_result_tokens // len(results)) for result in results]
        observation: Prompt = self._wrapped(texts[0], said)
        if self.format != "tags":
            observation = [
                {"role": "tool", "content": text, "name": self._name(attempt), "tool_call_id": call_id(number)}
                for number, (attempt, text) in enumerate(zip(attempts, texts, strict=False), self._calls)
            ]
        self._calls += len(results)
        valid = any(not isinstance(attempt, Unreadable) or attempt.is_complete for attempt in attempts)
        return Step(observation, valid=valid, calls=len(attempts), failed_calls=failed)

    def _wrapped(self, result: str, said: str) -> str:
        """Wrap the result in `env.result`, less what the reply's last token (such as `><`) has written of that."""
        before, _, after = self.result.partition("{result}")
        beyond = min((said.rpartition(string)[2] for string in self.stop if string in said), key=len, default="")
        return before.removeprefix(beyond) + result + after

    def _name(self, attempt: Attempt) -> str:
        """Return the tool's name if it is known.

        The policy's own text is never used, since a template writes it unchecked.
        """
        name = getattr(attempt, "name", "")
        return name if name in self.toolbox.signatures else "unknown"

    def _cut(self, result: str, most: int) -> str:
        """Shorten a result to about `most` tokens. The middle is dropped, since a conclusion stands at the end."""
        reach = _LONGEST_TOKEN * (most + 1)
        result = result if len(result) <= 2 * reach else result[:reach] + _GAP + result[-reach:]
        result = self._text.as_plain_text(result.encode(errors="replace").decode())
        if len(result.encode()) <= most or len(tokens := self._text.tokens(result)) <= most:
            return result
        half = max(1, (most - len(_GAP)) // 2)
        beginning, end = self._text.decode(tokens[:half]), self._text.decode(tokens[-half:])
        return beginning.rstrip("\ufffd") + _GAP + end.lstrip("\ufffd")  # A cut may fall within a character.

    def _is_answer(self, said: str) -> bool:
        if self.answer == "tagged":
            return bool(tagged(said, "answer"))
        if self.answer == "any":
            return bool(said.strip())
        return any(box.content for box in boxes(said)) or (self.answer == "marked" and bool(announcements(said)))
