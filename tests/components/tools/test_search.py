import json

import pytest

from components.data.generated.knowledge import Knowledge, corpus
from components.errors import ConfigError, DataError
from components.tools.base import ToolError
from components.tools.search import Search

ROWS = [
    ("Otter", "The otter lives in rivers."),
    ("Zürich", "A city on a lake, with a river."),
    ("Whale", "The whale lives in the sea. The whale sings."),
    ("東京", "東京は日本の首都です"),
]


def search_of(path=None, **settings):
    search = Search(path and str(path), **settings)
    search.start()
    return search.copy().call


@pytest.mark.parametrize("name", ["docs.jsonl", "docs.csv", "folder"])
def test_the_best_passages_come_first(tmp_path, name):
    path = tmp_path / name
    if name == "folder":
        (path / ".git").mkdir(parents=True)
        (path / ".git" / "hidden.txt").write_text("whale whale whale")
        (path / "photo.png").write_bytes(b"\0whale")
        for title, text in ROWS:
            (path / f"{title}.txt").write_text(text, encoding="utf-16")
    elif name == "docs.csv":
        path.write_text("".join(f"{title};{text}\r\n" for title, text in [("Title", "Contents"), *ROWS]))
    else:
        path.write_text("".join(json.dumps({"title": title, "text": text}) + "\n" for title, text in ROWS))
    search = search_of(path, top_k=2)
    assert search("Where a WHALE lives?").splitlines()[0] == f"Doc 1(Title: Whale) {ROWS[2][1]}"
    assert search("the whale lives, a city").count("Doc") == 2
    assert search("zurich") == f"Doc 1(Title: Zürich) {ROWS[1][1]}"
    assert search("首都") == f"Doc 1(Title: 東京) {ROWS[3][1]}"
    assert search("unicorn") == "Nothing was found."
    with pytest.raises(ToolError, match="no words"):
        search("?")


def test_by_default_a_file_is_split_and_a_row_is_not(tmp_path):
    (tmp_path / "long.txt").write_text("text\n" + "word " * 150)
    assert [search_of(path)("word").count("Doc") for path in (tmp_path, tmp_path / "long.txt")] == [2, 1]


def test_a_long_text_becomes_passages_and_ties_keep_their_order(tmp_path):
    (path := tmp_path / "docs.jsonl").write_text('{"doc": {"words": "b x a x c d e"}}\n{"doc": {"words": "f g"}}')
    assert search_of(path, text_column="doc.words", passage_words=2)("x e") == "Doc 1 e\nDoc 2 b x\nDoc 3 a x"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('{"text": "a"}\n{"title": "b"}', r"docs.jsonl, line 2: the text \(text\) is empty"),
        ('{"text": "a"}\n{"text": {"b": 1}}', "docs.jsonl, line 2: the text is a list or an object"),
        ('{"text": "a"}\n{"text": \n{"text": "c"}', "docs.jsonl, line [23]"),
        ('{"words": "a"}', r"its columns are 'words'. Name it with env\.tools\.search\.text_column"),
    ],
)
def test_a_bad_row_is_named_when_the_data_loads(tmp_path, content, words):
    (path := tmp_path / "docs.jsonl").write_text(content)
    with pytest.raises(DataError, match=words):
        Search(str(path)).check([])


def test_a_corpus_that_is_not_there_is_refused(tmp_path):
    with pytest.raises(DataError, match="holds no text"):
        Search(str(tmp_path)).check([])
    (tmp_path / "docs.csv").touch()
    with pytest.raises(ConfigError, match=r"Did you mean .*docs\.csv"):
        Search(str(tmp_path / "doc.csv"))
    with pytest.raises(ConfigError, match="needs a corpus"):
        Search()


def test_searching_the_sample_corpus_answers_every_generated_question():
    search, splits = search_of(sample=corpus), Knowledge(examples=0).load()
    tasks = [*splits.train, *splits.validation, *splits.test]
    assert len(tasks) == 560
    for task in tasks:
        name = " ".join(task.prompt.removesuffix("?").removesuffix(" live").split()[-2:])
        found = search(name).splitlines()[0]
        assert f"(Title: {name})" in found
        if task.category == "two_hops":
            found = search(found.partition("friend of")[2]).splitlines()[0]
        assert f" {task.answer} " in found
