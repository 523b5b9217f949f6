import json

import pytest

from components.errors import DataError
from components.rewards import ifeval
from components.rewards.instructions import Instructions
from orchestrator.config.compose import compose
from orchestrator.config.job import check
from tests.plans import said, task

ENGLISH, GERMAN = (
    "the river runs past the old stone house every day",
    "Der Fluss fließt jeden Tag an dem alten Haus vorbei",
)
CASES = {
    "keywords:existence": ({"keywords": ["river", "C++"]}, "Rivers of c++.", "A river of C."),
    "keywords:frequency": ({"keyword": "ha", "frequency": 2, "relation": "at least"}, "Haha", "Ha"),
    "keywords:forbidden_words": ({"forbidden_words": ["cat"]}, "A category.", "A Cat."),
    "keywords:letter_frequency": ({"letter": "#", "let_frequency": 2, "let_relation": "less than"}, "#a", "#a #b"),
    "language:response_language": ({"language": "de"}, GERMAN, ENGLISH),
    "length_constraints:number_sentences": (
        {"num_sentences": 3, "relation": "less than"},
        "Dr. No has 2.5 kg. Why?",
        "Go. Now! Why?",
    ),
    "length_constraints:number_paragraphs": ({"num_paragraphs": 2}, "One\n***\nTwo\n***", "One\n***\n***\nTwo"),
    "length_constraints:number_words": ({"num_words": 3, "relation": "at least"}, "Don't go", "Go now"),
    "length_constraints:nth_paragraph_first_word": (
        {"num_paragraphs": 2, "nth_paragraph": 2, "first_word": "then"},
        'First.\n\n"Then, this."',
        "Then.\n\nFirst.",
    ),
    "detectable_content:number_placeholders": ({"num_placeholders": 2}, "[name] at [place]", "[name] at place]"),
    "detectable_content:postscript": ({"postscript_marker": "P.S."}, "Bye.\np. s. Soon.", "Bye. Oops."),
    "detectable_format:number_bullet_lists": ({"num_bullets": 2}, "**Bold**\n* a\n  - b", "* a\n* b\n* c"),
    "detectable_format:constrained_response": ({}, "Well. My answer is maybe.", "My answer is perhaps."),
    "detectable_format:number_highlighted_sections": ({"num_highlights": 2}, "*a* and **b**", "*a* and * *"),
    "detectable_format:multiple_sections": (
        {"section_spliter": "Part", "num_sections": 2},
        "Part 1 a Part 2 b",
        "Part 1 a Part b",
    ),
    "detectable_format:json_format": ({}, '```json\n{"a": 1}\n```', 'Here: {"a": 1}'),
    "detectable_format:title": ({}, "<<Joy>>\nA poem", "<< >> A poem"),
    "combination:two_responses": ({}, "Yes\n******\nNo", "Yes\n******\nYes"),
    "combination:repeat_prompt": ({"prompt_to_repeat": "Say hi. "}, "say hi. Hi!", "Hi! Say hi."),
    "startend:end_checker": ({"end_phrase": "Any questions?"}, '"Done. any questions?"', "Any questions? Bye"),
    "startend:quotation": ({}, '"Hi"', '"Hi".'),
    "change_case:capital_word_frequency": (
        {"capital_frequency": 2, "capital_relation": "at least"},
        "GO on, NOW",
        "WELL-KNOWN Fact",
    ),
    "change_case:english_capital": ({}, ENGLISH.upper(), GERMAN.upper()),
    "change_case:english_lowercase": ({}, ENGLISH, ENGLISH.capitalize()),
    "punctuation:no_comma": ({}, "No comma", "A, comma"),
}


@pytest.mark.parametrize("name", ifeval._CHECKS)
def test_each_instruction_tells_a_response_that_follows_it_from_one_that_does_not(name):
    arguments, follows, breaks = CASES[name]
    row = task(answer=None, instruction_id_list=[name], kwargs=[arguments])
    assert [each.reward for each in Instructions().score([said(text, row) for text in (follows, breaks, " ")])] == [
        1,
        0,
        0,
    ]


def test_a_file_in_the_hubs_layout_needs_no_key(tmp_path):
    """There each row has every key, and a column with nulls holds its whole numbers as floats."""
    unused = {"num_words": None, "relation": None, "keywords": None}
    row = {"instruction_id_list": ["punctuation:no_comma", "length_constraints:number_words"]}
    row["kwargs"] = [unused, unused | {"num_words": 3.0, "relation": "at least"}]
    file = tmp_path / "ifeval.jsonl"
    file.write_text("".join(json.dumps({"key": key, "prompt": f"Write {key}.", **row}) + "\n" for key in range(20)))
    job = check(compose(["reward=instructions", "data=file", f"data.path={file}"]).config)
    job.reward.check(tasks := job.data.load().train)
    assert [each.reward for each in job.reward.score([said(text, tasks[0]) for text in ("a b c", "a, b c")])] == [
        1,
        0.5,
    ]


@pytest.mark.parametrize(
    ("names", "arguments", "message"),
    [
        (["punctuation:no_commas"], [{}], "Did you mean punctuation:no_comma"),
        (["length_constraints:number_words"], [{"num_words": 3, "relation": "at most"}], "relation='at most'"),
        (["keywords:existence"], [{}], "keywords=None"),
        (["punctuation:no_comma"], [], "two lists of one length"),
    ],
)
def test_a_row_that_cannot_be_checked_is_refused(names, arguments, message):
    with pytest.raises(DataError, match=message):
        Instructions().check([task(instruction_id_list=names, kwargs=arguments)])
