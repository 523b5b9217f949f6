"""From a task's prompt to token ids, and from sampled ids to text."""

import bisect
import functools
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from os.path import commonprefix
from typing import Any

from jinja2 import TemplateError

from components.errors import DataError
from components.models import image_prompts
from components.models.image_formats import ImageFormat
from components.models.spec import ModelSpec
from components.types import Message, Task

_ENCODED_AT_ONCE = 4096


class PromptFormat:
    def __init__(
        self, tokenizer: Any, spec: ModelSpec, stop_tokens: Collection[int], images: ImageFormat | None = None
    ) -> None:
        self._images = images
        self.tokenizer = tokenizer
        self._spec = spec
        self._stop_tokens = stop_tokens
        self.system_prompt = spec.system_prompt
        self.uses_template = spec.chat_template not in ("none", None) and bool(tokenizer.chat_template)

    def encode(self, tasks: Sequence[Task]) -> list[list[int]]:
        if not tasks:
            return []
        images, texts = self._images, [self.render(task) for task in tasks]
        for index, task in enumerate(tasks):
            if images and task.images:
                texts[index] = image_prompts.expanded(texts[index], task, images)
        # A chat template writes its own BOS, and so may a prompt that was templated by hand.
        encoded = self.tokenizer(texts, add_special_tokens=not self.uses_template, verbose=False)["input_ids"]
        for index, task in enumerate(tasks):
            if images and task.images:
                encoded[index] = image_prompts.with_image_tokens(encoded[index], task, images)
        doubled = [self.tokenizer.bos_token_id] * 2
        return [ids[1:] if ids[:2] == doubled else ids for ids in encoded]

    def tokens(self, text: str) -> list[int]:
        """Of text that goes into a response, such as a hint."""
        return list(self.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])

    def count_before(self, tokens: Sequence[int], offset: int) -> int:
        """The fewest of the tokens whose text has `offset` characters, or all of them."""
        return bisect.bisect_left(range(len(tokens)), offset, key=lambda count: len(self.decode(tokens[:count])))

    @property
    def vocabulary_size(self) -> int:
        return len(self.tokenizer)

    @functools.cached_property
    def end_token(self) -> int:
        """The stop token with which the chat template closes a reply."""
        after: list[int] = []
        if self.uses_template:
            dialogue = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Goodbye"}]
            dialogue = image_prompts.in_parts(dialogue, 0, "") if self._images else dialogue
            text = self.tokenizer.apply_chat_template(dialogue, tokenize=False, **self._spec.template_args)
            after = self.tokens(text.rpartition("Goodbye")[2])
        known = [*after, self.tokenizer.eos_token_id, *sorted(self._stop_tokens)]
        if not self._stop_tokens:
            raise DataError("This model declares no stop token, so a demonstration could not teach it to end.")
        return int(next(token for token in known if token in self._stop_tokens))

    def fit(self, tasks: Sequence[Task], limit: int) -> list[bool]:
        """Whether each prompt has at most `limit` tokens. Encoding a million short ones to find out takes minutes."""
        # An ASCII character makes one token at most, or two where a template escapes or repeats it.
        safe = (limit - len(self.render(Task("", "x")).encode()) - 8) // 2
        fits = [isinstance(task.prompt, str) and len(task.prompt) <= safe and task.prompt.isascii() for task in tasks]
        unsure = [index for index, fit in enumerate(fits) if not fit or tasks[index].images]
        for start in range(0, len(unsure), _ENCODED_AT_ONCE):
            chunk = unsure[start : start + _ENCODED_AT_ONCE]
            for index, ids in zip(chunk, self.encode([tasks[index] for index in chunk]), strict=True):
                fits[index] = len(ids) <= limit
        return fits

    def stops(self, token: int) -> bool:
        return token in self._stop_tokens

    def as_plain_text(self, text: str) -> str:
        """With the model's special tokens broken up, so that an observation cannot end its turn or forge another."""
        return self._special.sub(lambda found: f"{found[0][0]} {found[0][1:]}", text)

    @functools.cached_property
    def _special(self) -> re.Pattern[str]:
        added = (token.content for token in self.tokenizer.added_tokens_decoder.values() if token.special)
        return re.compile("|".join(map(re.escape, sorted({*added, *self.tokenizer.all_special_tokens}))) or r"(?!)")

    def decode(self, tokens: Sequence[int]) -> str:
        """Other special tokens stay, since a reward may need them: `</think>` is one in some vocabularies."""
        text = tokens[:-1] if tokens and tokens[-1] in self._stop_tokens else tokens
        if self._images:
            text = [self._images.placeholder_id if token < 0 else token for token in text]
        return str(self.tokenizer.decode(text, skip_special_tokens=False))

    def as_written(self, task: Task, reply: Message) -> str:
        """A reply with tool calls, as the chat template writes it after the task's prompt."""
        whole = self.render(replace(task, prompt=[*task.messages, reply]), is_over=True)
        said = whole[len(commonprefix([whole, self.render(task)])) :]  # noqa: RUF071
        if not all(call["function"]["name"] in said for call in reply["tool_calls"]):
            raise DataError(
                f"{task.origin}: the chat template does not write tool calls. "
                "Set model.chat_template to one that does, or write the calls into the messages' text."
            )
        return said.rpartition(self.tokenizer.decode([self.end_token]))[0] or said

    def render(self, task: Task, *, is_over: bool = False) -> str:
        """The text that the model reads. One that `is_over` ends with its last message."""
        messages = task.messages
        if self._spec.system_prompt and messages[0]["role"] != "system":
            messages.insert(0, {"role": "system", "content": self._spec.system_prompt})
        if self._images:
            messages = image_prompts.in_parts(messages, len(task.images), self._images.placeholder)
            if not self.uses_template:
                return image_prompts.without_template(messages, self._images)
        elif not self.uses_template:
            return "\n\n".join(message["content"] for message in messages)
        prefilled = messages[-1]["role"] == "assistant" and not is_over
        offered = {"tools": list(task.tools)} if task.tools else {}
        try:
            return str(
                self.tokenizer.apply_chat_template(
                    messages,
                    tokenize=False,
                    add_generation_prompt=not (prefilled or is_over),
                    continue_final_message=prefilled,
                    **self._spec.template_args | offered,
                )
            )
        except (TemplateError, TypeError, ValueError) as error:
            raise DataError(
                f"{task.origin or task.id}: the chat template rejects this prompt ({error}). "
                "Mend the row, or change model.system_prompt or model.chat_template."
            ) from None
