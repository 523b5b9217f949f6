"""Whole runs on given responses."""

import json
from datetime import datetime

from transformers import AutoConfig, AutoModelForCausalLM

from orchestrator.trainer import setup
from tests.chat_templates import tokenizer_of
from tests.runs import assert_resumes, train

SFT = ("algo=sft", "data=file", "data.validation_size=0", "data.test_size=0", "eval.every=0", "checkpoint.every=1")
SFT += ("reward=none", "verifier=auto")
BLOCKS = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4, "num_hidden_layers": 1}


def settings_for(folder, template, rows):
    tokenizer = tokenizer_of(template)
    config = AutoConfig.for_model("llama", **BLOCKS, vocab_size=len(tokenizer), max_position_embeddings=1000)
    config.eos_token_id = tokenizer.eos_token_id
    AutoModelForCausalLM.from_config(config).save_pretrained(folder / "base")
    tokenizer.save_pretrained(folder / "base")
    (folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return (*SFT, f"model.path={folder / 'base'}", f"data.path={folder / 'rows.jsonl'}", "batch.prompts=2")


def test_every_row_that_fits_the_context_is_trained_and_the_rest_are_counted_at_the_start(tmp_path, capsys):
    sizes = [(1, 700), (700, 1), (2, 1000)]
    rows = [{"prompt": "p" * prompt, "response": "r" * response, "source": "mine"} for prompt, response in sizes]
    run = train(tmp_path / "run", *settings_for(tmp_path, "smollm2", rows), "model.max_prompt_tokens=300", "steps=1")
    said = " ".join(capsys.readouterr().out.split())
    assert "2 training tasks" in said
    assert (
        "1 of 3 train rows are longer than the model's context of 1000 tokens (the first: rows.jsonl, line 3)" in said
    )
    assert "the responses in 'response'" in said
    assert "these columns: 'source'" in said
    assert (run.metrics()[-1]["data/too_long"], run.metrics()[-1]["tokens/trained"]) == (0, 701 + 2)


def test_a_resume_on_another_day_gives_the_template_the_same_date(tmp_path, monkeypatch, capsys):
    class LongAgo(datetime):
        @classmethod
        def now(cls):
            return cls(2001, 2, 3)

    rows = [{"prompt": f"{number}+1", "completion": str(number + 1)} for number in range(4)]
    with monkeypatch.context() as patch:
        patch.setattr(setup, "datetime", LongAgo)
        run = train(tmp_path / "run", *settings_for(tmp_path, "llama3_2", rows), "steps=2")
    capsys.readouterr()
    assert_resumes(run)
    assert "03 Feb 2001" in " ".join(capsys.readouterr().out.split())
