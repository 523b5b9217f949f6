"""The real chat templates that the installed trl ships, each on a small tokenizer that has its control tokens."""

import functools
import importlib.util
import re
from pathlib import Path

from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from components.models.chat.prompts import PromptFormat
from components.models.spec import TINY, ModelSpec

FOLDER = Path(importlib.util.find_spec("trl").origin).parent / "chat_templates"
NAMES = sorted(path.stem for path in FOLDER.glob("*.jinja"))
_CONTROL = re.compile(
    r"""<[|｜][^<>\s'"]+>|<\w+\|>|<\|"\|>|\[/?[A-Z_]{4,}\]|</?(?:think|tool_call|assistant|\w+_of_\w+)>"""
)


def source(name):
    return (FOLDER / f"{name}.jinja").read_text(encoding="utf-8")


def tokenizer_of(name):
    """Like a base model's, it declares only an end of text. Two line breaks are one token, as in real vocabularies."""
    symbols = [*sorted(pre_tokenizers.ByteLevel.alphabet()), "ĊĊ"]
    backend = Tokenizer(models.BPE({symbol: index for index, symbol in enumerate(symbols)}, merges=[("Ċ", "Ċ")]))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    backend.decoder = decoders.ByteLevel()
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=backend, bos_token="<s>", eos_token="</s>", chat_template=source(name)
    )
    tokenizer.add_tokens(sorted(set(_CONTROL.findall(source(name)))), special_tokens=True)
    return tokenizer


@functools.lru_cache(maxsize=32)
def format_of(name, **template_args):
    tokenizer = tokenizer_of(name)
    return PromptFormat(tokenizer, ModelSpec(TINY, template_args=template_args), {tokenizer.eos_token_id})
