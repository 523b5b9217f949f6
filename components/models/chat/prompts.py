"""From a task's prompt to token ids, and from sampled ids to text."""

from __future__ import annotations

import bisect
import functools
import re
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

from components.errors import DataError
from components.models.chat.chat_template import QUESTION, REJECTIONS, ChatTemplate
from components.models.chat.turn_ends import TurnEnds, turn_ends
from components.models.spec import ModelSpec
from components.models.vision import image_prompts
from components.types import Task, text_of
from components.utils.thinking import THINK_TAGS, ThinkingMarkers, with_think_tags, without_thinking

if TYPE_CHECKING:
    from components.models.vision.image_formats import ImageFormat

_ENCODED_AT_ONCE = 1_000_000
"""How many characters are tokenized in one call."""
_CLOSING_TAG = re.compile(r"</[\w-]+>")


class PromptFormat:
    """`stop_tokens` are those that the model declares. The tokens that end a turn in its chat template join them."""

    def __init__(
        self,
        tokenizer: Any,
        spec: ModelSpec,
        stop_tokens: Collection[int],
        images: ImageFormat | None = None,
        context: int | None = None,
        stop_strings: Sequence[str] = (),
    ) -> None:
        self._images = images
        self.tokenizer = tokenizer
        self.context = context
        """The most tokens that the model can read, where it says so."""
        self.stop_strings = tuple(stop_strings)
        self.system_prompt = spec.system_prompt
        self.uses_template = spec.chat_template not in ("none", None) and bool(tokenizer.chat_template)
        self.template = ChatTemplate(tokenizer, spec.template_args) if self.uses_template else None
        self.template_name = str(spec.template_file or f"that of {spec.path}")
        self._ends = turn_ends(self.template, stop_tokens) if self.template else TurnEnds()
        self.stop_tokens = {*stop_tokens, *self._ends.tokens}

    def encode(self, tasks: Sequence[Task]) -> list[list[int]]:
        return self.encode_rendered(tasks, [self.render(task) for task in tasks])

    def encode_rendered(self, tasks: Sequence[Task], texts: Sequence[str]) -> list[list[int]]:
        """The tokens of each text, with the images of the task that it was rendered from."""
        if not tasks:
            return []
        images, texts = self._images, list(texts)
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
        """Tokenize text that goes into a response, such as a hint."""
        return list(self.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])

    def count_before(self, tokens: Sequence[int], offset: int) -> int:
        """Return how many leading tokens it takes to cover `offset` characters, or all of them."""
        return bisect.bisect_left(range(len(tokens)), offset, key=lambda count: len(self.decode(tokens[:count])))

    @property
    def vocabulary_size(self) -> int:
        return len(self.tokenizer)

    @property
    def end_token(self) -> int:
        """The stop token with which the chat template closes a reply."""
        if not self.stop_tokens:
            raise DataError("This model declares no stop token, so a demonstration could not teach it to end.")
        known = [self._ends.after_reply, self.tokenizer.eos_token_id, *sorted(self.stop_tokens)]
        return int(next(token for token in known if token in self.stop_tokens))

    @property
    def call_end_token(self) -> int:
        """The stop token with which the chat template closes a reply that calls tools."""
        return self.end_token if self._ends.after_call is None else self._ends.after_call

    @property
    def thinking(self) -> ThinkingMarkers:
        return self.template.thinking if self.template else THINK_TAGS

    @functools.cached_property
    def thinking_opening(self) -> str:
        """What the chat template writes of a think block at the end of a prompt, such as `<think>` and a line break."""
        prompt = self.template.probe(QUESTION, is_over=False) if self.template else ""
        _, opening, after = prompt.rpartition(self.thinking.opening)
        return opening + after if opening and not after.strip() else ""

    def as_response(self, text: str) -> str:
        """What the model would sample to say this. Where the prompt opens a think block, that has to be closed."""
        if not self.thinking_opening:
            return text
        if without_thinking(text) == with_think_tags(text):
            return self.thinking.closing + text
        return text.lstrip().removeprefix(self.thinking.opening)

    def fit(self, tasks: Sequence[Task], limit: int) -> list[bool]:
        """Whether each prompt has at most `limit` tokens. Encoding a million short ones to find out takes minutes."""
        # An ASCII character makes one token at most, or two where a template escapes or repeats it.
        safe = (limit - len(self.render(Task("", "x")).encode()) - 8) // 2
        fits = [isinstance(task.prompt, str) and len(task.prompt) <= safe and task.prompt.isascii() for task in tasks]
        unsure = [index for index, fit in enumerate(fits) if not fit or tasks[index].images or tasks[index].tools]
        chunk: dict[int, str] = {}
        size = 0
        for index in unsure:
            fits[index] = not self.cannot_fit(text := self.render(tasks[index]), limit)
            if fits[index]:
                chunk[index], size = text, size + len(text)
            if size >= _ENCODED_AT_ONCE or index == unsure[-1]:
                encoded = self.encode_rendered([tasks[place] for place in chunk], list(chunk.values()))
                for place, ids in zip(chunk, encoded, strict=True):
                    fits[place] = len(ids) <= limit
                chunk, size = {}, 0
        return fits

    def cannot_fit(self, text: str, limit: int) -> bool:
        """Whether the text's size alone shows that it has more tokens than that. Encoding takes much memory."""
        return len(text) > 8 * limit and len(text) > limit * self._longest_token

    @functools.cached_property
    def _longest_token(self) -> int:
        return max(map(len, self.tokenizer.get_vocab()))

    def stops(self, token: int) -> bool:
        return token in self.stop_tokens

    def response_end(self, text: str) -> int | None:
        """Where a stop string ends the text, if any does. A closing tag belongs to the response, and others do not."""
        found = (each for each in self.stop_strings if each in text)
        return min((text.index(each) + len(each) * bool(_CLOSING_TAG.fullmatch(each)) for each in found), default=None)

    def as_plain_text(self, text: str) -> str:
        """Break up special tokens in the text, so that an observation cannot end its turn or forge another."""
        return self._special.sub(lambda found: f"{found[0][0]} {found[0][1:]}", text)

    @functools.cached_property
    def _special(self) -> re.Pattern[str]:
        added = (token.content for token in self.tokenizer.added_tokens_decoder.values() if token.special)
        return re.compile("|".join(map(re.escape, sorted({*added, *self.tokenizer.all_special_tokens}))) or r"(?!)")

    def decode(self, tokens: Sequence[int]) -> str:
        """Decode a response without the stop token that ends it.

        Other special tokens stay, since a reward may need one such as `</think>`.
        """
        has_ended = bool(tokens) and tokens[-1] in self.stop_tokens
        kept = tokens[:-1] if has_ended else tokens
        if self._images:
            kept = [self._images.placeholder_id if token < 0 else token for token in kept]
        text = str(self.tokenizer.decode(kept, skip_special_tokens=False))
        return text.removesuffix(self._ends.closing) if has_ended else text

    def render(self, task: Task) -> str:
        """The text that the model reads. A last message of the assistant is left open, for it to go on with."""
        is_prefilled = task.messages[-1]["role"] == "assistant"
        return self.render_turns(task, asks=not is_prefilled, is_prefilled=is_prefilled)

    def render_turns(self, task: Task, *, asks: bool, is_prefilled: bool = False) -> str:
        """Render the task's messages, followed by the generation prompt if `asks` is set."""
        messages = task.messages
        if self.system_prompt and messages[0]["role"] != "system":
            messages.insert(0, {"role": "system", "content": self.system_prompt})
        if self._images and task.images:
            messages = image_prompts.in_parts(messages, len(task.images), self._images)
            if not self.template:
                return image_prompts.without_template(messages, self._images)
        elif not self.template:
            return "\n\n".join(text_of(message["content"]) for message in messages)
        try:
            return self.template.render_turns(messages, task.tools, asks=asks, is_prefilled=is_prefilled)
        except REJECTIONS as error:
            raise DataError(
                f"{task.origin or task.id}: the chat template rejects this prompt ({error}). "
                f"Mend the row, or change model.system_prompt or model.chat_template, which is {self.template_name}."
            ) from None
