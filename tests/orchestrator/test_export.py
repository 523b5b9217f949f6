"""An exported model, loaded as it is by transformers, behaves as it did in evaluation."""

import json
import os
import stat

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText, AutoTokenizer, GenerationConfig

from components.models.chat.prompts import PromptFormat
from components.models.loading import load_model, load_tokenizer
from components.models.older_configs import add_older_keys
from components.models.spec import ModelSpec
from components.models.tiny import tiny_tokenizer
from components.types import Task
from tests.chat_templates import tokenizer_of
from tests.families import FAMILIES, family_config
from tests.runs import command, train

SHORT = ("steps=1", "eval.every=0", "guard.check_reward=0")
BLOCKS = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4, "num_key_value_heads": 2}
SYSTEM = 'Say "{% no %}" \\n in 語 😀'


def asked(tokenizer, *messages, **arguments):
    return tokenizer.apply_chat_template(list(messages), add_generation_prompt=True, tokenize=False, **arguments)


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    """Like Qwen's base models, it does not declare the token that ends a turn in its template."""
    folder, tokenizer = tmp_path_factory.mktemp("base"), tokenizer_of("qwen3")
    config = AutoConfig.for_model(
        "qwen3", **BLOCKS, num_hidden_layers=1, vocab_size=len(tokenizer), rope_theta=1e5, eos_token_id=258
    )
    model = AutoModelForCausalLM.from_config(config)
    model.generation_config = GenerationConfig(do_sample=True, temperature=0.7, top_k=20, repetition_penalty=1.1)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def run(base, tmp_path_factory):
    settings = (f"model.system_prompt='{SYSTEM}'", "model.template_args.enable_thinking=false", "eval.top_p=0.9")
    before = os.umask(0o027)
    try:
        return train(tmp_path_factory.mktemp("run"), *SHORT, f"model.path={base}", *settings, "eval.temperature=0.6")
    finally:
        os.umask(before)


def test_the_template_gives_the_runs_system_prompt_and_arguments_unless_the_caller_gives_others(base, run):
    spec = ModelSpec(str(base), system_prompt=SYSTEM, template_args={"enable_thinking": False})
    evaluated = PromptFormat(load_tokenizer(spec), spec, {258}).render(Task("", "Hi"))
    tokenizer, question = AutoTokenizer.from_pretrained(run.model_dir), {"role": "user", "content": "Hi"}
    assert asked(tokenizer, question) == evaluated
    assert SYSTEM in evaluated
    assert evaluated.endswith("<think>\n\n</think>\n\n")
    own = [{"role": "system", "content": "Own"}, question]
    assert asked(tokenizer, *own, enable_thinking=True) == asked(tokenizer_of("qwen3"), *own)


def test_a_run_from_the_export_can_do_without_them(run):
    assert load_tokenizer(ModelSpec(str(run.model_dir))).chat_template == tokenizer_of("qwen3").chat_template


def test_it_samples_as_in_evaluation_and_stops_at_the_end_of_a_turn(run):
    config = AutoModelForCausalLM.from_pretrained(run.model_dir).generation_config
    assert (config.do_sample, config.temperature, config.top_p, config.top_k) == (True, 0.6, 0.9, 0)
    assert config.repetition_penalty in (None, 1)
    assert AutoTokenizer.from_pretrained(run.model_dir).decode(config.eos_token_id) == "</s><|im_end|>"


def test_its_files_follow_the_umask(run):
    assert {stat.S_IMODE(file.stat().st_mode) for file in run.model_dir.iterdir()} == {0o640}


def test_its_config_has_the_keys_that_transformers_4_reads(run):
    assert json.loads((run.model_dir / "config.json").read_text())["rope_theta"] == 1e5
    stored = json.loads((run.model_dir / "tokenizer_config.json").read_text())
    assert stored["tokenizer_class"] != "TokenizersBackend"
    assert not isinstance(stored.get("extra_special_tokens"), list)


def test_a_greedy_run_without_a_template_is_served_so_also_from_an_adapter(base, tmp_path):
    settings = ("model.chat_template=none", "model.system_prompt=Sums", "eval.temperature=0", "model.lora.rank=2")
    run = train(tmp_path / "run", *SHORT, f"model.path={base}", *settings)
    assert command("export", run.path, tmp_path / "adapter") == 0
    for folder in (run.model_dir, tmp_path / "adapter"):
        assert asked(AutoTokenizer.from_pretrained(folder), {"role": "user", "content": "1+1"}) == "Sums\n\n1+1"
    model, prompt = AutoModelForCausalLM.from_pretrained(run.model_dir), torch.tensor([[5, 6, 7]] * 4)
    assert model.generate(prompt, max_new_tokens=4).equal(model.generate(prompt, max_new_tokens=4, do_sample=False))


LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LLAMA3 |= {"original_max_position_embeddings": 64}
LINEAR = {"rope_type": "linear", "factor": 8.0}


@pytest.mark.parametrize(
    ("family", "keys"),
    [
        ("llama", {"rope_theta": 5e5, "rope_scaling": LLAMA3}),
        ("gemma3_text", {"rope_theta": 2e6, "rope_local_base_freq": 2e4, "rope_scaling": LINEAR}),
        ("gpt_neox", {"rotary_emb_base": 3e4, "rotary_pct": 0.5}),
        ("phi3", {"rope_theta": 3e4, "partial_rotary_factor": 0.75}),
    ],
)
def test_the_old_keys_of_a_config_come_back_and_change_nothing_in_transformers_5(tmp_path, family, keys):
    config = AutoConfig.for_model(family, **json.loads(json.dumps(keys)))
    config.save_pretrained(tmp_path)
    add_older_keys(tmp_path)
    assert keys.items() <= json.loads((tmp_path / "config.json").read_text()).items()
    assert AutoConfig.from_pretrained(tmp_path).rope_parameters == config.rope_parameters


@pytest.mark.parametrize("family", FAMILIES)
def test_the_old_keys_leave_each_familys_rotary_settings_as_they_were(tmp_path, family):
    config = family_config(family)
    config.save_pretrained(tmp_path)
    add_older_keys(tmp_path)
    found = AutoConfig.from_pretrained(tmp_path).get_text_config().rope_parameters
    found.pop("type", None)  # The older name of rope_type.
    assert found == config.get_text_config().rope_parameters


@pytest.mark.parametrize("settings", [(), pytest.param(("model.lora.rank=2",), marks=pytest.mark.slow)])
def test_qwen3_5_keeps_its_vision_tower(tmp_path, settings):
    text = BLOCKS | {"num_hidden_layers": 1, "layer_types": ["full_attention"], "vocab_size": 257, "eos_token_id": 256}
    text |= {"tie_word_embeddings": bool(settings)}
    vision = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 32}
    config = AutoConfig.for_model("qwen3_5", text_config=text, vision_config=vision, tie_word_embeddings=bool(settings))
    base = tmp_path / "base"
    AutoModelForImageTextToText.from_config(config).save_pretrained(base)
    tiny_tokenizer().save_pretrained(base)
    (base / "preprocessor_config.json").write_text('{"patch_size": 16}')
    run = train(tmp_path / "run", *SHORT, f"model.path={base}", *settings)

    before, after = (load_file(folder / "model.safetensors") for folder in (base, run.model_dir))
    assert before.keys() == after.keys()
    assert all(after[name].equal(weight) for name, weight in before.items() if "visual" in name)
    assert AutoConfig.from_pretrained(run.model_dir).architectures == ["Qwen3_5ForConditionalGeneration"]
    assert (run.model_dir / "preprocessor_config.json").read_text() == '{"patch_size": 16}'
    trained = load_model(ModelSpec(str(run.path / "checkpoints/step_000001")), torch.float32, 0)
    tokens = torch.tensor([[5, 6, 7]])
    served, untrained = (AutoModelForImageTextToText.from_pretrained(each) for each in (run.model_dir, base))
    torch.testing.assert_close(served(tokens).logits, trained(tokens).logits)
    assert not served(tokens).logits.equal(untrained(tokens).logits)
