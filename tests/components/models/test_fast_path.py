import pytest
import torch
from transformers import AutoModelForCausalLM

from components.models.fast import chunked_head
from components.models.fast.model_head import LogitTransform
from components.models.fast.prefix_tree import PrefixTree
from components.models.policy import Policy
from components.models.spec import Lora, ModelSpec
from components.types import Author
from components.utils.fast_path import FastPath
from tests.episodes import episode, random_groups
from tests.small_models import END, FAST, UNUSUAL, assert_same_gradients, nudge


def load(folder, *, fast, rank=0, dtype=torch.float32, off=(), **spec):
    savings = FastPath(fast, **dict.fromkeys(off, False))
    return nudge(Policy.load(ModelSpec(str(folder), lora=Lora(rank), **spec), dtype, seed=0, savings=savings))


def logprobs_and_gradients(policy, episodes):
    logprobs = policy(episodes)
    (logprobs * torch.randn(len(logprobs), generator=torch.Generator().manual_seed(0))).sum().backward()
    return logprobs.detach(), {name: parameter.grad for name, parameter in policy.trainable().items()}


@pytest.fixture(scope="module")
def episodes():
    """Far past the sliding window, over several attention blocks, with two turns and two temperatures."""
    groups = random_groups([[0] * 6] * 3, prompt_length=300) + random_groups([[0] * 3], seed=1, prompt_length=1)
    made = [each for group in groups for each in group.episodes]
    made[0].append([7, 8, 9], Author.ENVIRONMENT)
    made[0].append_turn([1, 2, END], [0.0] * 3, 1.3, [0] * 3)
    made[2].temperatures = [1.0] * len(made[2].tokens)
    return made


@pytest.mark.parametrize("rank", [0, 4])
@pytest.mark.parametrize("name", [*FAST, *UNUSUAL])
def test_it_gives_the_plain_logprobs_and_gradients(saved_model, episodes, name, rank):
    fast, plain = (load(saved_model(name), fast=fast, rank=rank) for fast in (True, False))
    assert (fast.savings.packing, plain.savings.packing) == (name != "bloom", False)
    assert fast.savings.chunked_head
    found, expected = logprobs_and_gradients(fast, episodes), logprobs_and_gradients(plain, episodes)
    torch.testing.assert_close(found[0], expected[0], rtol=0, atol=5e-5)
    assert_same_gradients(found[1], expected[1])


@pytest.mark.parametrize(
    "off",
    [(), ["packing"], ["shared_prefixes"], ["sparse_attention"], ["chunked_head"], ["lean_layers"], ["cpu_kernels"]],
    ids=str,
)
@pytest.mark.parametrize("name", ["llama", "gemma3_text", "gpt2"])
def test_a_second_micro_batch_adds_to_the_gradient_whichever_saving_is_off(saved_model, episodes, name, off):
    gradients = []
    for policy in (load(saved_model(name), fast=True, off=off), load(saved_model(name), fast=False)):
        gradients.append([logprobs_and_gradients(policy, half)[1] for half in (episodes[::2], episodes[1::2])][-1])
    assert_same_gradients(*gradients)


@pytest.mark.parametrize("name", [*FAST, *UNUSUAL])
def test_the_policy_agrees_with_transformers_on_each_sequence_alone(saved_model, name):
    """The last token is the padding token too, and has to be scored like any other."""
    episodes = [episode([3, 4, 5], [6, END], temperature=0.5), episode([3] * 9, [7, 8, 9, END], temperature=0.5)]
    model = AutoModelForCausalLM.from_pretrained(saved_model(name)).eval()
    expected = []
    for each in episodes:
        logprobs = (model(torch.tensor([each.tokens])).logits[0] / 0.5).log_softmax(-1)
        expected += [
            logprobs[at - 1, each.tokens[at]] for at in range(len(each.tokens) - each.length, len(each.tokens))
        ]
    policy = Policy.load(ModelSpec(str(saved_model(name))), torch.float32, seed=0).train()
    torch.testing.assert_close(policy(episodes), torch.stack(expected), rtol=0, atol=5e-5)


@pytest.mark.parametrize(("name", "fast"), [("gemma3_text", True), ("gpt2", True), ("opt", False)])
def test_gradient_checkpointing_keeps_less_and_changes_nothing(saved_model, episodes, name, fast):
    kept, gradients = [], []
    for checkpointing in (True, False):
        policy, sizes = load(saved_model(name), fast=fast, gradient_checkpointing=checkpointing), []
        with torch.autograd.graph.saved_tensors_hooks(lambda t, sizes=sizes: sizes.append(t.numel()) or t, lambda t: t):
            gradients.append(logprobs_and_gradients(policy, episodes)[1])
        kept.append(sum(sizes))
    assert kept[0] < kept[1] / 2
    assert_same_gradients(*gradients)


@pytest.mark.parametrize(("name", "rank"), [("llama", 0), ("qwen2", 0), ("qwen2", 4)])
def test_in_bfloat16_it_is_as_near_to_float32_as_the_plain_computation(saved_model, episodes, name, rank):
    def flat_gradient(**options):
        gradients = logprobs_and_gradients(load(saved_model(name), rank=rank, **options), episodes)[1]
        return torch.cat([gradient.flatten() for gradient in gradients.values()])

    exact = flat_gradient(fast=False)
    fast, plain = ((flat_gradient(fast=fast, dtype=torch.bfloat16) - exact).norm() for fast in (True, False))
    assert 0 < fast < 1.5 * plain


def test_a_shared_beginning_stands_once():
    tree = PrefixTree([[1, 2, 9], [1, 2, 3, 4], [5], [1, 2, 3, 4], [1, 2]], torch.device("cpu"))
    assert tree.tokens.tolist() == [1, 2, 3, 4, 9, 5]
    assert tree.positions.tolist() == [0, 1, 2, 3, 2, 0]
    assert [path.tolist() for path in tree.paths] == [[0, 1, 4], [0, 1, 2, 3], [5], [0, 1, 2, 3], [0, 1]]


@pytest.mark.parametrize(
    ("room", "scale", "softcap"), [(0, 1, None), (3_000_000, 1, None), (3_000_000, 0.3, None), (0, 2, 5)]
)
def test_the_head_is_exact_over_many_slices_and_keeps_no_more_than_its_room(monkeypatch, room, scale, softcap):
    monkeypatch.setitem(chunked_head.KEPT_ELEMENTS, "cpu", room)
    torch.manual_seed(0)
    hidden, weight = torch.randn(600, 8, requires_grad=True), torch.randn(9001, 8, requires_grad=True)
    temperatures, rows, targets = torch.rand(600) + 0.5, torch.randint(600, (900,)), torch.randint(9001, (900,))
    bias = torch.randn(9001, requires_grad=True)
    head, sizes = chunked_head.Head(weight, bias, LogitTransform(scale, softcap)), []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.numel()) or t, lambda t: t):
        found = chunked_head.chosen_logprobs(hidden, head, temperatures, rows, targets, torch.float32)
    logits = (hidden @ weight.T + bias) * scale
    logits = softcap * (logits / softcap).tanh() if softcap else logits
    expected = (logits / temperatures[:, None]).log_softmax(-1)[rows, targets]
    assert room / 2 <= sum(size for size in sizes if size > weight.numel()) <= room
    torch.testing.assert_close(found, expected)
    upstream = torch.randn(900)
    gradients = (torch.autograd.grad(logprobs, (hidden, weight, bias), upstream) for logprobs in (found, expected))
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("fast", [True, False])
def test_a_greedy_response_is_read_as_at_temperature_1(saved_model, fast):
    policy = load(saved_model("llama"), fast=fast)
    greedy, sampled = (policy([episode(response=(2, 3), temperature=each)]) for each in (0.0, 1.0))
    assert greedy.isfinite().all() and greedy.equal(sampled)
