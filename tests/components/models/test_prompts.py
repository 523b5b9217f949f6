import pytest
from tokenizers.processors import TemplateProcessing

from components.errors import DataError
from components.models.chat.prompts import PromptFormat
from components.models.spec import TINY, ModelSpec
from components.models.tiny import tiny_tokenizer
from components.types import Task

TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}[{{ m.role }}]{{ m.content }};{% endfor %}"
    "{% if add_generation_prompt %}[assistant]{{ '<think>' if enable_thinking }}{% endif %}"
)


def as_read(prompt, template=TEMPLATE, **spec):
    """What the model reads, under a tokenizer that adds its own BOS."""
    tokenizer = tiny_tokenizer()
    tokenizer.add_special_tokens({"bos_token": "<s>"})
    tokenizer.backend_tokenizer.post_processor = TemplateProcessing("<s> $A", special_tokens=[("<s>", 257)])
    tokenizer.chat_template = template
    (ids,) = PromptFormat(tokenizer, ModelSpec(TINY, **spec), {256}).encode(
        [Task("id", prompt, origin="a.csv, line 3")]
    )
    return tokenizer.decode(ids)


def test_a_template_gives_one_bos():
    assert as_read("Hi") == "<s>[user]Hi;[assistant]"


def test_a_template_without_a_bos_gets_none():
    assert as_read("Hi", template="{{ messages[0].content }}") == "Hi"


@pytest.mark.parametrize("prompt", ["Hi", "<s>Hi"])
def test_without_a_template_there_is_one_bos_too(prompt):
    assert as_read(prompt, chat_template="none") == as_read(prompt, template=None) == "<s>Hi"


def test_the_system_prompt_yields_to_the_rows_own():
    assert as_read("Hi", system_prompt="Brief") == "<s>[system]Brief;[user]Hi;[assistant]"
    messages = [{"role": "system", "content": "Own"}, {"role": "user", "content": "Hi"}]
    assert as_read(messages, system_prompt="Brief") == "<s>[system]Own;[user]Hi;[assistant]"


def test_template_arguments_reach_the_template():
    assert as_read("Hi", template_args={"enable_thinking": True}).endswith("[assistant]<think>")


def test_a_last_assistant_message_is_continued():
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Well"}]
    assert as_read(messages) == "<s>[user]Hi;[assistant]Well"


def test_a_prompt_that_the_template_rejects_is_named():
    with pytest.raises(DataError, match=r"a\.csv, line 3.*no system role"):
        as_read("Hi", template="{{ raise_exception('no system role') }}")


def test_only_a_final_stop_token_is_left_out_of_the_text():
    tokenizer = tiny_tokenizer()
    prompts = PromptFormat(tokenizer, ModelSpec(TINY), {256})
    assert prompts.decode(tokenizer.encode("42<|end|>")) == prompts.decode(tokenizer.encode("42")) == "42"


@pytest.mark.parametrize("limit", [30, 64, 200])
def test_a_prompt_fits_exactly_if_its_tokens_do_although_short_ones_are_not_encoded(limit):
    tokenizer = tiny_tokenizer()
    tokenizer.chat_template = "{% for m in messages %}[{{ m.role }}]{{ m.content | tojson }}{% endfor %}"
    prompts = PromptFormat(tokenizer, ModelSpec(TINY, system_prompt="Be brief."), {256})
    tasks = [Task("", character * count) for character in ("a", '"', "語") for count in range(1, 200)]
    fits = prompts.fit(tasks, limit)
    assert fits == [len(ids) <= limit for ids in prompts.encode(tasks)]
    assert 0 < sum(fits) < len(tasks)
