"""Any sweep's or recipe's file gives a spec, or an error of our own."""

import json
from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from components.errors import ConfigError
from orchestrator.config import catalogue
from orchestrator.recipes.stages import STAGE
from orchestrator.sweeps.search.samplers import check_options
from orchestrator.sweeps.spec.axes import folder_name
from orchestrator.sweeps.spec.choose import spec_of
from orchestrator.sweeps.spec.command_line import ready_sweeps, recipe_request, study_request
from orchestrator.sweeps.spec.space import Space
from orchestrator.sweeps.spec.study import TuningSpec
from orchestrator.sweeps.spec.yaml_file import parse_yaml

CONDITIONAL = b"""
space:
  algo: [grpo, rloo]
  optim: {lr: {low: 0.1, high: 0.5, step: 0.1, when: {algo: [rloo]}}}
  steps: {low: 1, high: 9, log: true, when: {optim.lr: 0.2}}
first: [{algo: rloo, optim.lr: 0.3}]
pruner: {name: hyperband, reduction_factor: 2}
seeds: [1, 2]
gpu_hours: 2
"""
SOUND = {
    "sweep": [CONDITIONAL, *(file.read_bytes() for file in ready_sweeps().values())],
    "recipe": [file.read_bytes() for file in catalogue.groups()["recipe"].values()],
}
WORDS = st.sampled_from(
    [
        *("base", "space", "objective", "sampler", "pruner", "trials", "gpu_hours", "seeds", "final_seeds", "first"),
        *("type", "adastop", "seeds_per_round", "max_rounds", "alpha", "parallel", "name", "grid", "nsga2", "none"),
        *("choices", "low", "high", "log", "step", "when", "algo", "optim.lr", "seed", "_given_", "_target_", "max"),
        *("stages", "small", "command", "eval", "model.path", "data.path", "data", "@sft", "@", "recipe", "sweep"),
        *("", "???", "${", "${seed}", "a=b", "~a", "+a", "a.", "1", "1e5", "eval/length", "population_size"),
    ]
)
NUMBERS = st.integers(-2, 20) | st.integers() | st.floats() | st.sampled_from([10**12, 10**400, 1e308, 5e-324])
SCALARS = WORDS | NUMBERS | st.none() | st.booleans() | st.text(max_size=8)
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS | SCALARS, inner, max_size=3),
    max_leaves=6,
)
SCRAPS = st.binary(max_size=4) | st.sampled_from(
    [
        *(b"&a ", b"*a", b"<<: *a\n", b"!!set ", b"!!bool ", b"!!str ", b"? ", b"- ", b": ", b"---\n", b"%YAML 1.1\n"),
        *(b"[", b"]", b"{", b"}", b",", b'"', b"'", b"\n", b"\t", b"|\n", b"${", b"2026-13-45", b"0x", b"1:1", b"0b_"),
        *(b'"\\ud800"', b'"\\0"', b'"\\UFFFFFFFF"', b"\xff\xfe", b"9" * 5000, b"[" * 50),
    ]
)


def holders(node):
    if isinstance(node, dict | list):
        yield node
        for item in node.values() if isinstance(node, dict) else node:
            yield from holders(item)


@st.composite
def with_other_values(draw, sound):
    content = yaml.safe_load(draw(st.sampled_from(sound)))
    for _ in range(draw(st.integers(1, 3))):
        holder = draw(st.sampled_from(list(holders(content))))
        if isinstance(holder, dict):
            holder[draw(st.sampled_from(list(holder)) | WORDS if holder else WORDS)] = draw(NUMBERS | VALUES)
        else:
            holder.append(draw(VALUES))
    return yaml.safe_dump(content, sort_keys=False).encode()


@st.composite
def with_other_bytes(draw, sound):
    data = draw(st.sampled_from(sound))
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.sampled_from([0, *(n + 1 for n, byte in enumerate(data) if byte in b" \n[")]))
        data = data[:start] + draw(SCRAPS) + data[start + draw(st.integers(0, 8)) :]
    return data


def read(kind, data):
    Path("file.yaml").write_bytes(data)
    request = (study_request if kind == "sweep" else recipe_request)([f"{kind}=file.yaml", "hardware=cpu"], [], None)
    spec = spec_of(request)
    if isinstance(spec, TuningSpec):
        check_options(spec)
    return request, spec.points(), spec.describe()


@pytest.mark.parametrize("kind", SOUND)
@pytest.mark.parametrize("examples", [15, pytest.param(1500, marks=pytest.mark.slow)])
def test_any_file_gives_a_spec_or_our_own_error(project, kind, examples):
    @settings(max_examples=examples, suppress_health_check=list(HealthCheck))
    @given(with_other_values(SOUND[kind]) | with_other_bytes(SOUND[kind]))
    def check(data):
        with suppress(ConfigError):
            request, points, description = read(kind, data)
            assert points and description
            request.write(project)
            assert json.dumps(vars(request.read(project))) == json.dumps(vars(request))
            for point in points[:5]:
                assert "/" not in folder_name(point)
                assert kind == "sweep" or point[STAGE] in [stage.name for stage in request.stages(point)]

    check()


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 10)}]\n" for n in range(9))
TOWER = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(50))
SEARCH = "space: {optim.lr: [1, 2]}\n"


@pytest.mark.parametrize(
    ("kind", "text", "message"),
    [
        ("sweep", "#" * 100_001, "over 100,000 bytes"),
        ("recipe", LAUGHS, "line 5: with its aliases written out"),
        ("sweep", f"a: &a {'x' * 30_000}\nb: [*a, *a, *a]", "with its aliases written out"),
        ("sweep", "a: &a [*a]", "names no value that has ended"),
        ("recipe", "a: " + "[" * 50_000, "over 20 levels"),
        ("sweep", TOWER, "over 20 levels"),
        ("sweep", "a: '" + "${" * 5000 + "'", "over 20 interpolations"),
        ("sweep", "a: !!bool maybe", "YAML tag"),
        ("sweep", f"trials: 0x{'f' * 5000}", "whole number above"),
        ("sweep", SEARCH + "trials: 1\nseeds: 1000000000000", "less than or equal to 1000"),
        ("sweep", SEARCH + "type: adastop\nmax_rounds: 1000000000000", "less than or equal to 100"),
        ("sweep", "sampler: grid\nspace: {steps: {low: 1, high: 1000000000000}}", "over 10,000 points"),
        ("sweep", "trials: 1\nspace: {x: {low: 0, high: 1e308, step: 1e-9}}", "too wide"),
        ("sweep", "trials: 1\nspace: {reward: {_target_: [a.f, a.g]}}", "end of a dotted key"),
        ("sweep", "trials: 1\nspace:\n" + "".join(f"  k{n}: [1]\n" for n in range(101)), "over 100 keys"),
        ("recipe", "stages:\n" + "".join(f"  s{n}: {{}}\n" for n in range(101)), "over 100 stages"),
        ("recipe", "stages: {a: {}}\nsmall: {bsae: {}, stages: {a: {}}}", "Did you mean base"),
    ],
    ids=lambda value: value[:24],
)
def test_what_is_past_a_limit_is_refused(project, kind, text, message):
    with pytest.raises(ConfigError, match=message):
        read(kind, text.encode())


def test_what_is_within_the_limits_is_read():
    text = "a: &shared {steps: 1}\nb: {<<: *shared, seed: !!str x}\nc: " + "[" * 19 + "1" + "]" * 19
    assert parse_yaml(text, "file")["b"] == {"steps": 1, "seed": "x"}
    # Each key depends on all above it, which following every path would never get through.
    chain = Space.read({f"k{n}": {"choices": [0, 1], "when": {f"k{m}": 1 for m in range(n)}} for n in range(40)})
    assert {point.get("k39") for point in chain.edges()} == {None, 0, 1}
    fine = Space.read({"x": {"low": 0, "high": 1, "step": 1e-6}}).parameters["x"]
    assert fine.allows(0.5) and not fine.allows(0.5000005)
