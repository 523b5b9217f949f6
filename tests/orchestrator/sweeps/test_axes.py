import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.config.compose import compose
from orchestrator.config.override_text import as_overrides
from orchestrator.sweeps.spec.axes import folder_name, split_axes

GROUPS = {"algo": ["dr_grpo", "grpo", "rloo"]}


@pytest.mark.parametrize(
    ("override", "values"),
    [
        ("algo=grpo,rloo", ["grpo", "rloo"]),
        ("algo=grpo, rloo", ["grpo", "rloo"]),
        ("algo=glob(*grpo)", ["dr_grpo", "grpo"]),
        ("seed=range(1,4)", [1, 2, 3]),
        ("optim.lr=1e-6, 1e-5", [1e-6, 1e-5]),
        ("optim.betas=[0.9,0.99],[0.8,0.9]", [[0.9, 0.99], [0.8, 0.9]]),
        ("model.system_prompt='Be brief, please.',null", ["Be brief, please.", None]),
        ("data.path=a.csv,b.csv", ["a.csv", "b.csv"]),
    ],
)
def test_several_values_make_an_axis(override, values):
    assert split_axes(["steps=3", override], GROUPS) == (["steps=3"], {override.partition("=")[0]: values})


@pytest.mark.parametrize("override", ["optim.betas=[0.9,0.99]", "model.system_prompt=Be brief, please.", "a=b (1).csv"])
def test_a_list_or_a_sentence_is_one_value(override):
    assert split_axes([override], GROUPS) == ([override], {})


@pytest.mark.parametrize("text", ['it\'s "so" $(id) `id`; a,b', "null", "1e3", "007", "[a]", "ends in \\", "größe", ""])
def test_text_comes_back_from_an_override_as_it_was(text):
    assert compose(as_overrides({"model.system_prompt": text})).config["model"]["system_prompt"] == text


@given(st.lists(st.text(max_size=120), min_size=2, max_size=2, unique=True))
def test_other_values_get_another_folder_and_never_leave_the_grids(texts):
    names = [folder_name({"key": text}) for text in texts]
    assert names[0] != names[1]
    assert not any("/" in name or name.startswith(".") or len(name) > 110 for name in names)
