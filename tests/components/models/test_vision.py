"""Vision-language policies and the native engine, against the models' own forward passes."""

from pathlib import Path

import peft
import pytest
import torch
import transformers

from components.data.images import decoded
from components.engines.base import Decoding, Request
from components.engines.spec import Native, Vllm
from components.engines.vllm.spec import VllmServer
from components.errors import ConfigError, DataError
from components.models.capabilities import capabilities_of
from components.models.chat.prompts import PromptFormat
from components.models.loading import load_image_format, load_model, load_tokenizer
from components.models.policy import Policy
from components.models.spec import Lora, ModelSpec, Vision
from components.models.vision.loading import why_no_images
from components.models.vision.towers import tower_names
from components.types import Author, Episode, Task
from components.utils.fast_path import FastPath
from orchestrator.controller.reference_cache import ReferenceCache
from tests.families import IMAGE, IMAGE_START
from tests.pictures import picture, save_vision_model
from tests.small_models import END, assert_same_gradients, nudge
from tests.vision_families import save_vision_family, with_quick

CPU = torch.device("cpu")
TASKS = [
    Task("first", "What?", images=(picture(0),)),
    Task("same words", "What?", images=(picture(1),)),
    Task("two", "Is <image> like <image> or not?", images=(picture(2, (40, 16)), picture(0))),
    Task("upright", "<image>What?", images=(picture(3, (16, 48)),)),
    Task("none", "What?"),
]
PATHS = pytest.mark.parametrize("fast", [True, False], ids=["fast", "plain"])


@pytest.fixture(scope="module", params=with_quick("idefics3", "qwen2_5_vl", "qwen3_vl", "gemma3"))
def folder(request, tmp_path_factory):
    return str(save_vision_family(request.param, tmp_path_factory.mktemp("vision") / request.param))


def load(path, fast=True, train=False, processor=None, **settings):
    spec = ModelSpec(path, vision=Vision(train, processor or {}), **settings)
    policy = Policy.load(spec, torch.float32, 0, savings=FastPath(enabled=fast))
    return policy, PromptFormat(load_tokenizer(spec), spec, {END}, policy.images)


def answered(task, prompt, response, temperature=1.0):
    episode = Episode(task)
    episode.append(prompt, Author.PROMPT)
    episode.append_turn(response, [0.0] * len(response), temperature, [0] * len(response))
    return episode


def episodes_of(text, responses=([5, 6, 7], [5, 9])):
    return [answered(*pair, said) for pair in zip(TASKS, text.encode(TASKS), strict=True) for said in responses]


def own_logprobs(model, policy, text, episode, **options):
    """From the model's processor and forward pass, which get one whole prompt with all its images."""
    shown, said = [decoded(each) for each in episode.task.images], [episode.tokens[each] for each in episode.sampled]
    inputs = policy.images.processor(
        images=[shown] if shown else None,
        text=[text.render(episode.task)],
        add_special_tokens=False,
        return_tensors="pt",
        **options,
    )
    inputs.pop("attention_mask", None)
    inputs["input_ids"] = torch.cat([inputs["input_ids"], torch.tensor([said])], dim=1)
    for name in [name for name in inputs if name.endswith("type_ids")]:
        inputs[name] = torch.nn.functional.pad(inputs[name], (0, len(said)))
    assert inputs["input_ids"].tolist() == [placeheld(policy, episode.tokens)]
    model.model.rope_deltas = None
    logits = model(**inputs, use_cache=False).logits[0, -len(said) - 1 : -1]
    return logits.log_softmax(dim=1)[range(len(said)), said]


def placeheld(policy, tokens):
    return [policy.images.placeholder_id if token < 0 else token for token in tokens]


def gradients(logprobs, weights):
    (logprobs * torch.linspace(-1, 2, len(logprobs))).sum().backward()
    return {name: weight.grad for name, weight in weights}


def count_encodings(model, monkeypatch):
    calls, encode = [], type(model).get_image_features
    monkeypatch.setattr(type(model), "get_image_features", lambda *a, **k: calls.append(1) or encode(*a, **k))
    return calls


@PATHS
def test_logprobs_and_gradients_are_those_of_the_models_own_forward_pass(folder, fast):
    policy, text = load(folder, fast, train=True, gradient_checkpointing=fast)
    episodes, model = episodes_of(text), transformers.AutoModelForImageTextToText.from_pretrained(folder)
    found, expected = policy(episodes), torch.cat([own_logprobs(model, policy, text, each) for each in episodes])
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-4)
    assert (found[:5] - found[5:10]).abs().min() > 1e-3, "the same words about another image"
    assert_same_gradients(gradients(found, policy.trainable().items()), gradients(expected, model.named_parameters()))


def test_an_adapters_logprobs_and_gradients_are_those_of_the_models_own_forward_pass(folder):
    (policy, text), (plain, _) = (load(folder, fast, train=True, lora=Lora(2)) for fast in (True, False))
    episodes = episodes_of(text)
    untrained = plain(episodes).detach()
    nudge(policy), nudge(plain)
    torch.testing.assert_close(policy.frozen()(episodes), untrained, rtol=0, atol=1e-4)
    found, expected = policy(episodes), torch.cat([own_logprobs(plain.model, plain, text, each) for each in episodes])
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-4)
    assert (found - untrained).abs().max() > 0.01
    assert_same_gradients(gradients(found, policy.trainable().items()), gradients(expected, plain.trainable().items()))


def test_tokens_and_pixels_are_those_of_what_transformers_loads_from_the_folder(folder):
    policy, text = load(folder)
    family = Path(folder).name
    for task in TASKS[:4]:
        shown = [decoded(each) for each in task.images]
        if family in ("idefics3", "gemma3"):  # The others' whole processors do not load without torchvision.
            processor = transformers.AutoProcessor.from_pretrained(folder)
            expected = processor(images=[shown], text=[text.render(task)], add_special_tokens=False)["input_ids"]
            assert [placeheld(policy, text.encode([task])[0])] == expected
        options = {"patch_size": 8} if family == "mistral3" else {}  # Its processor passes a merged patch's size.
        for image, opened in zip(task.images, shown, strict=True):
            expected = transformers.AutoImageProcessor.from_pretrained(folder)([opened], return_tensors="pt", **options)
            found = policy.images.pixels(image)
            assert "pixel_values" in found and all(found[name].equal(torch.as_tensor(expected[name])) for name in found)


def test_images_are_packed_unless_their_tokens_attend_to_later_ones(folder):
    policy, text = load(folder)
    shapes = []
    policy.model.get_input_embeddings().register_forward_pre_hook(lambda _, given: shapes.append(given[0].shape))
    episodes = episodes_of(text)
    is_causal = Path(folder).name not in ("gemma3", "gemma4_moe")
    for batch, rows in ((episodes, 1 if is_causal else 10), (episodes[-2:], 1)):
        policy(batch)
        assert shapes[-1][0] == rows


def test_gemmas_crops_are_each_an_image_of_their_own(tmp_path):
    crops = {"do_pan_and_scan": True, "pan_and_scan_min_crop_size": 8}
    policy, text = load(str(save_vision_family("gemma3", tmp_path)), processor=crops)
    episodes = episodes_of(text, [[5, 6]])
    assert policy.images.layout(TASKS[3].images[0]).vectors == 4 * 16, "the whole image, and three squares"
    expected = torch.cat([own_logprobs(policy.model, policy, text, each, **crops) for each in episodes])
    torch.testing.assert_close(policy(episodes), expected, rtol=0, atol=1e-4)


def test_token_types_that_mark_more_than_images_are_refused(tmp_path, monkeypatch):
    path = str(save_vision_family("gemma3", tmp_path))
    assert why_no_images(load(path, fast=False)[0].model) is None
    monkeypatch.setattr(transformers.Gemma3Processor, "image_token_ids", [IMAGE, IMAGE_START])
    assert "token_type_ids say more than" in why_no_images(load(path, fast=False)[0].model)


@PATHS
def test_the_ratio_is_one_also_in_later_turns_and_after_a_placeholder(folder, fast):
    policy, text = load(folder, fast, train=True, lora=Lora(2 * fast))
    engine = Native(max_sequences=8).start(nudge(policy), CPU, set())
    engine.sync(policy, 0)
    episodes = [answered(task, prompt, []) for task, prompt in zip(TASKS * 2, text.encode(TASKS * 2), strict=True)]
    for turn in range(2):
        asked = [
            Request(tuple(each.tokens), 10 * seed + turn, Decoding(2 + seed % 3, 0.7), each.task.images, seed)
            for seed, each in enumerate(episodes)
        ]
        for episode, done in zip(episodes, engine.generate(asked), strict=True):
            episode.append_turn(done.tokens, done.logprobs, 0.7, done.versions)
            episode.append([policy.images.placeholder_id, 7], Author.ENVIRONMENT)
    sampled = torch.tensor([each.logprobs[place] for each in episodes for place in each.sampled])
    torch.testing.assert_close(policy(episodes), sampled, rtol=0, atol=1e-4)


def test_a_sampled_placeholder_is_an_ordinary_token(folder):
    policy, text = load(folder)
    placeholder = policy.images.placeholder_id
    with torch.no_grad():  # It now has the logit of the likeliest first token, and a little more.
        (prompt,), head = text.encode(TASKS[:1]), policy.model.lm_head.weight
        likeliest = policy([answered(TASKS[0], prompt, [token]) for token in range(256)]).argmax()
        head[placeholder] = 1.5 * head[likeliest]
    engine = Native().start(policy, CPU, set())
    engine.sync(policy, 0)
    done = engine.generate([Request(tuple(prompt), seed, Decoding(3, 0.5), TASKS[0].images) for seed in range(16)])
    assert any(each.tokens[0] == placeholder for each in done)
    found = policy([answered(TASKS[0], prompt, each.tokens, 0.5) for each in done])
    torch.testing.assert_close(found, torch.tensor([each.logprobs for each in done]).flatten(), rtol=0, atol=1e-4)


@PATHS
def test_each_image_is_encoded_once(folder, fast, monkeypatch):
    (frozen, text), (trained, _) = load(folder, fast), load(folder, fast, train=True)
    calls, episodes = count_encodings(frozen.model, monkeypatch), episodes_of(text)
    trained(episodes)
    assert len(calls) == 4
    for episode in episodes:
        frozen([episode])
    assert len(calls) == 8
    engine = Native(max_sequences=3).start(frozen, CPU, set())
    engine.sync(frozen, 0)
    engine.generate([Request(tuple(each.tokens), 0, Decoding(1), each.task.images) for each in episodes])
    assert len(calls) == 12


def test_the_engine_forgets_what_an_older_tower_saw(folder):
    policy, text = load(folder, train=True)
    engine, (prompt,) = Native().start(policy, CPU, set()), text.encode(TASKS[:1])
    for version in range(2):
        engine.sync(nudge(policy), version)
        (done,) = engine.generate([Request(tuple(prompt), 0, Decoding(2), TASKS[0].images)])
        assert policy([answered(TASKS[0], prompt, done.tokens)]).tolist() == pytest.approx(done.logprobs, abs=1e-4)


@pytest.mark.parametrize("rank", [0, 2])
@pytest.mark.parametrize("train", [False, True])
def test_one_key_decides_whether_the_tower_is_trained(folder, rank, train):
    policy, _ = load(folder, train=train, lora=Lora(rank))
    in_tower = [name.startswith(tower_names(policy.model)) for name in policy.trainable()]
    assert (any(in_tower), all(in_tower)) == (train, False)


def test_an_adapter_that_was_made_for_the_text_model_alone_loads(tmp_path):
    base = save_vision_family("qwen3_5", tmp_path / "base")
    settings = peft.LoraConfig(r=2, target_modules=["q_proj", "up_proj"], init_lora_weights=False)
    adapted = peft.get_peft_model(transformers.AutoModelForCausalLM.from_pretrained(base), settings)
    adapted.save_pretrained(tmp_path / "adapter")
    model, tokens = load_model(ModelSpec(str(tmp_path / "adapter")), torch.float32, 0), torch.tensor([[5, 6, 7]])
    torch.testing.assert_close(model(tokens).logits, adapted(tokens).logits, rtol=0, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("model_type", ["qwen2_5_vl", "qwen3_vl", "qwen3_5", "gemma3", "gemma4", "mistral3"])
def test_a_tower_of_full_size_costs_no_saving(model_type):
    """A config class's defaults are mostly those of a published model. Qwen2.5-VL gets those of its 7B."""
    text = {"hidden_size": 3584, "num_hidden_layers": 28, "num_attention_heads": 28, "num_key_value_heads": 4}
    text["rope_parameters"] = {"rope_type": "default", "rope_theta": 1e6, "mrope_section": [16, 24, 24]}
    given = {
        "qwen2_5_vl": {"text_config": text, "vision_config": {"hidden_size": 1280}},
        "gemma4": {"vision_config": {}},
    }
    config = transformers.AutoConfig.for_model(model_type, **given.get(model_type, {}))
    assert capabilities_of(config).refused == {}


def test_the_reference_cache_tells_images_apart():
    cache, episodes = ReferenceCache(), episodes_of(load("builtin:tiny_vision")[1], [[5]])
    cache.add(episodes[0], -1.0)
    assert [cache.get(each) for each in episodes[:2]] == [-1.0, None]


def assert_tokens_are_the_processors(path, settings, sizes, vectors):
    spec = ModelSpec(path, vision=Vision(processor=settings))
    images, tokenizer = load_image_format(spec), load_tokenizer(spec)
    text = PromptFormat(tokenizer, spec, {tokenizer.eos_token_id}, images)
    processor = transformers.Idefics3Processor(images.processor.image_processor, tokenizer, vectors)
    for size in sizes:
        task = Task("", "What is <image>?", images=(picture(0, size),))
        expected = processor([decoded(task.images[0])], text.render(task), add_special_tokens=False)["input_ids"]
        assert [[images.placeholder_id if token < 0 else token for token in text.encode([task])[0]]] == expected


def test_tiles_are_written_as_the_models_processor_writes_them():
    sizes = [(32, 32), (100, 33), (100, 34), (3, 200), (67, 100), (66, 100), (1, 1)]
    for splitting in (False, True):
        settings = {"do_image_splitting": splitting, "size": {"longest_edge": 96}}
        assert_tokens_are_the_processors("builtin:tiny_vision", settings, sizes, 16)


def test_only_as_many_marks_as_images_are_places_and_none_in_a_reply():
    _, text = load("builtin:tiny_vision")
    said = [("user", "a<image>"), ("assistant", "<image>"), ("user", "<image>b<image>")]
    task = Task("", [{"role": role, "content": words} for role, words in said], images=(picture(0), picture(1)))
    assert text.render(task) == "a<image>\n< image>\n<image>b< image>"
    assert (task.before(1).images, task.before(0).images) == (task.images[:1], ())


def test_what_cannot_work_is_refused(folder, tmp_path):
    (template := tmp_path / "blind.jinja").write_text("{{ messages[0].content[-1].text }}")
    policy, text = load(folder, chat_template=str(template))
    with pytest.raises(DataError, match=r"first: the chat template wrote .* 0 times for 1 images"):
        text.encode(TASKS)
    with pytest.raises(ConfigError, match=r"has no do_resiz in .* Did you mean do_resize"):
        load_image_format(ModelSpec(folder, vision=Vision(processor={"do_resiz": True})))
    with pytest.raises(ConfigError, match=r"processor fails with model\.vision\.processor"):
        load_image_format(ModelSpec(folder, vision=Vision(processor={"do_normalize": True, "image_mean": [1, 2]})))
    for engine in [VllmServer(), *[Vllm()] * (policy.model.config.model_type != "idefics3")]:
        with pytest.raises(ConfigError, match="Use engine=native"):
            engine.start(policy, CPU, set())
    with pytest.raises(ConfigError, match="has no vision tower"):
        load("builtin:tiny", train=True)


@pytest.mark.parametrize("setting", [{"max_pixels": 256}, {"size": {"shortest_edge": 64, "longest_edge": 256}}])
def test_a_size_setting_wins_over_qwens_published_file(tmp_path, setting):
    save_vision_model("qwen2_5_vl", tmp_path)
    (tmp_path / "preprocessor_config.json").write_text('{"min_pixels": 64, "max_pixels": 4096, "patch_size": 4}')
    load_image_format(ModelSpec(str(tmp_path), vision=Vision(processor=setting))).save(tmp_path)
    assert load_image_format(ModelSpec(str(tmp_path))).layout(picture(0, (64, 64))).vectors == 4


@pytest.mark.slow
def test_smolvlm_reads_an_image_as_its_own_forward_pass_does():
    path, whole = "HuggingFaceTB/SmolVLM-256M-Instruct", {"do_image_splitting": False}
    assert_tokens_are_the_processors(path, {}, [(640, 480), (300, 900)], 64)
    spec = ModelSpec(path, vision=Vision(processor=whole))
    policy = Policy.load(spec, torch.float32, 0)
    text = PromptFormat(load_tokenizer(spec), spec, set(), policy.images)
    episode = answered(TASKS[0], text.encode(TASKS[:1])[0], text.tokens(" Coloured noise."))
    model = transformers.AutoModelForImageTextToText.from_pretrained(path, dtype=torch.float32)
    with torch.no_grad():
        torch.testing.assert_close(policy([episode]), own_logprobs(model, policy, text, episode), rtol=0, atol=1e-3)
