"""A prompt and a response as a reward model reads them, in its training and in its use alike."""

from typing import Any

from components.judges.question import inert
from components.types import Task


def encode_dialogue(tokenizer: Any, task: Task, response: str, **options: Any) -> dict[str, list[int]]:
    if not tokenizer.chat_template:
        pair = tokenizer([task.prompt_text], [inert(response)], verbose=False, **options)
        return {name: rows[0] for name, rows in pair.items()}
    prompt = [{"role": "user", "content": task.prompt}] if isinstance(task.prompt, str) else task.prompt
    text = tokenizer.apply_chat_template([*prompt, {"role": "assistant", "content": inert(response)}], tokenize=False)
    encoded = tokenizer(text, add_special_tokens=False, verbose=False)
    # The score is read at the end, so it is the beginning that gives way.
    return {name: encoded[name][-options.get("max_length", 0) :] for name in ("input_ids", "attention_mask")}
