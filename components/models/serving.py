"""Makes an exported model behave, with no further settings, as it did when its run evaluated it."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

from components.models.chat.prompts import PromptFormat
from components.models.run_settings import OWN_TEMPLATE, RunSettings
from components.models.spec import ModelSpec

_JOINED_MESSAGES = (
    "{% for message in messages %}{% if message['content'] is string %}{{ message['content'] }}{% else %}"
    "{% for part in message['content'] %}{{ part['text'] if 'text' in part else IMAGE }}{% endfor %}{% endif %}"
    "{{ '' if loop.last else '\\n\\n' }}{% endfor %}"
)


def write_serving_files(folder: Path, tokenizer: Any, settings: RunSettings, image_text: str = "") -> None:
    """Write the tokenizer with the run's prompt settings in its template, and evaluation's sampling settings.

    `image_text` is what stands for an image in a prompt without a template.
    """
    spec = ModelSpec(str(folder), chat_template="auto" if settings.uses_template else "none")
    stop_tokens = PromptFormat(tokenizer, spec, _declared_stop_tokens(folder, tokenizer)).stop_tokens
    _write_generation_config(folder, tokenizer, settings, stop_tokens)
    own = tokenizer.chat_template
    if settings.uses_template and own:
        defaults = _argument_defaults(settings.template_args) + _system_default(settings.system_prompt)
        named = isinstance(own, dict)
        served = {name: defaults + source for name, source in own.items()} if named else defaults + own
    elif own or settings.system_prompt:
        beginning = tokenizer.bos_token if tokenizer("x")["input_ids"][0] == tokenizer.bos_token_id else ""
        joined = _JOINED_MESSAGES.replace("IMAGE", _literal(image_text))
        served = f"{_system_default(settings.system_prompt)}{{{{ {_literal(beginning)} }}}}{joined}"
    else:
        served = own
    settings.store_in(tokenizer)
    if served != own:
        tokenizer.chat_template, tokenizer.init_kwargs[OWN_TEMPLATE] = served, own or ""
    tokenizer.save_pretrained(folder)


def _declared_stop_tokens(folder: Path, tokenizer: Any) -> set[int]:
    config, generation = _read(folder / "config.json"), _read(folder / "generation_config.json")
    declared = [tokenizer.eos_token_id, *(each.get("eos_token_id") for each in (config, generation))]
    declared.append((config.get("text_config") or {}).get("eos_token_id"))
    return {token for ids in declared if ids is not None for token in ([ids] if isinstance(ids, int) else ids)}


def _write_generation_config(folder: Path, tokenizer: Any, settings: RunSettings, stops: Collection[int]) -> None:
    """Nothing of the base model's sampling is kept, such as a repetition penalty, since evaluation used none of it."""
    file = folder / "generation_config.json"
    kept = {name: value for name, value in _read(file).items() if name in ("bos_token_id", "pad_token_id")}
    is_greedy = settings.temperature == 0
    sampling = {
        "do_sample": True,
        "temperature": 1.0 if is_greedy else settings.temperature,
        "top_p": settings.top_p,
        # vLLM ignores do_sample, and transformers refuses a temperature of 0. Both read 1 as greedy, and 0 as no limit.
        "top_k": 1 if is_greedy else settings.top_k or 0,
    }
    if settings.stop_strings:
        kept["stop_strings"] = settings.stop_strings
    ends = sorted({*stops, *settings.stop_tokens}, key=lambda token: (token != tokenizer.eos_token_id, token))
    file.write_text(json.dumps(kept | sampling | ({"eos_token_id": ends} if ends else {}), indent=2) + "\n")


def _system_default(prompt: str | None) -> str:
    """Jinja that gives the system prompt to a conversation without one, in the form that its other messages have."""
    if not prompt:
        return ""
    text = _literal(prompt)
    content = f"{text} if messages[0]['content'] is string else [{{'type': 'text', 'text': {text}}}]"
    return (
        "{% if messages[0]['role'] != 'system' %}"
        f"{{% set messages = [{{'role': 'system', 'content': {content}}}] + messages %}}{{% endif %}}\n"
    )


def _argument_defaults(arguments: dict[str, Any]) -> str:
    """Jinja that sets each argument which the caller has not given."""
    return "".join(
        f"{{% if {name} is not defined or {name} is none %}}{{% set {name} = {_literal(value)} %}}{{% endif %}}\n"
        for name, value in arguments.items()
        if name.isidentifier()
    )


def _literal(value: Any) -> str:
    """A value as Jinja source, which differs from JSON only in its word for null."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_literal(key)}: {_literal(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_literal, value))}]"
    return "none" if value is None else json.dumps(value, ensure_ascii=False)


def _read(file: Path) -> dict[str, Any]:
    return dict(json.loads(file.read_bytes())) if file.is_file() else {}
