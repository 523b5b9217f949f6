"""What a local judge reads under real chat templates, which come with TRL."""

from importlib.resources import files

import pytest

from components.judges.base import Judge
from components.judges.question import YES_NO, Question
from components.models.policy import Policy
from components.models.tiny import tiny_model, tiny_tokenizer

QUESTION = Question("Right?", {"response": "x"}, YES_NO)


def read_by_judge(folder, monkeypatch, template, **settings):
    tokenizer, prompts, forward = tiny_tokenizer(), [], Policy.forward
    tokenizer.chat_template = template
    tokenizer.save_pretrained(folder)
    tiny_model(0).save_pretrained(folder)

    def watched(policy, replies):
        prompts.append(tokenizer.decode(replies[0].tokens))
        return forward(policy, replies)

    monkeypatch.setattr(Policy, "forward", watched)
    assert Judge(str(folder), **settings).verdicts([QUESTION])[0].choice in YES_NO
    return prompts[0]


@pytest.mark.parametrize(
    ("name", "before_the_verdict"),
    [("qwen3", "<think>\n\n</think>\n\n"), ("gptoss", "<|channel|>final<|message|>"), ("qwen2_5", "assistant\n")],
)
def test_the_verdict_stands_where_the_template_puts_an_answer(tmp_path, monkeypatch, name, before_the_verdict):
    template = (files("trl") / "chat_templates" / f"{name}.jinja").read_text()
    text = read_by_judge(tmp_path, monkeypatch, template)
    assert text.endswith(f'{before_the_verdict}{{"{QUESTION.key}": "yes"}}')


def test_the_template_is_told_not_to_think_and_gets_the_users_arguments(tmp_path, monkeypatch):
    template = "{{ enable_thinking }} {{ effort }} {% for message in messages %}{{ message.content }}{% endfor %}"
    assert read_by_judge(tmp_path, monkeypatch, template, template_args={"effort": "low"}).startswith("False low ")


def test_the_day_on_which_it_runs_changes_nothing(tmp_path, monkeypatch):
    template = (files("trl") / "chat_templates" / "llama3_2.jinja").read_text()
    assert "strftime_now" in template and "Today Date: 26 Jul 2024" in read_by_judge(tmp_path, monkeypatch, template)
