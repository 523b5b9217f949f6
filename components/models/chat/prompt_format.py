"""`model.prompt_format` as a chat template, so that dialogues, given replies and exports need no case of their own."""

import json
from typing import Any

from components.utils.line_breaks import with_line_breaks


def as_template(prompt_format: str, tokenizer: Any) -> str:
    """Each message of the user stands in the format, and a reply ends with the model's end token."""
    before, _, after = with_line_breaks(prompt_format).partition("{prompt}")
    beginning = tokenizer.bos_token if tokenizer("x")["input_ids"][0] == tokenizer.bos_token_id else ""
    texts = beginning, before, after, tokenizer.eos_token or ""
    beginning, before, after, end = (json.dumps(each, ensure_ascii=False) for each in texts)
    return (
        f"{{{{ {beginning} }}}}{{% for message in messages %}}"
        "{% if message['role'] == 'system' %}{{ message['content'] + '\\n\\n' }}"
        f"{{% elif message['role'] == 'assistant' %}}{{{{ message['content'] + {end} }}}}"
        f"{{% else %}}{{{{ {before} + message['content'] + {after} }}}}{{% endif %}}{{% endfor %}}"
    )
