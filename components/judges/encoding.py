"""A prompt and a response as a reward model reads them, in its training and in its use alike."""

import functools
from typing import Any

from components.judges.question import inert
from components.models.chat.chat_template import ChatTemplate
from components.types import Task

_template_of = functools.lru_cache(maxsize=4)(ChatTemplate)


def encode_dialogue(tokenizer: Any, task: Task, response: str, **options: Any) -> dict[str, list[int]]:
    if not tokenizer.chat_template:
        pair = tokenizer([task.prompt_text], [inert(response)], verbose=False, **options)
        return {name: rows[0] for name, rows in pair.items()}
    text = _template_of(tokenizer).render(
        [*task.messages, {"role": "assistant", "content": inert(response)}], is_over=True
    )
    encoded = tokenizer(text, add_special_tokens=False, verbose=False)
    # The score is read at the end, so it is the beginning that gives way.
    return {name: encoded[name][-options.get("max_length", 0) :] for name in ("input_ids", "attention_mask")}
