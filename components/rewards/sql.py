"""Reasoning-SQL's partial rewards (Pourreza et al. 2025)."""

import functools
import itertools
import re
import sqlite3
from collections.abc import Collection, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from components.data.cells import UnfitRow, answer_of, column
from components.judges.base import Judge
from components.judges.question import Question
from components.rewards.answers.blocks import last_fenced, tagged
from components.rewards.code import in_sandbox
from components.rewards.rows import RowChecked, said
from components.rewards.scoring.failures import not_scored
from components.sandbox.inside.sql import allow_only_reading, connect
from components.sandbox.runner import Runner
from components.sandbox.spec import Sandbox
from components.types import Episode, Score, Task

_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|\[[^][]*\]|\w+|[^\s;]""")
_LIKENESS = "How close is the candidate SQL query to the reference in logic, from 0 (unrelated) to 4 (equivalent)?"


@dataclass(frozen=True)
class Problem:
    reference: str
    file: Path | None
    script: str | None


class SqlPartial(RowChecked[Problem]):
    """R = 3 [same rows] + 2 judge + [executes] + J(schema items) + J(bigrams) + [one SQL block].

    J is Jaccard's overlap. The judge's term is 1 for the same rows, else its score from 0 to 1, or 0 without one.
    """

    verifies = True
    uses_rank_resources = True
    name = "sql_partial"
    advice = (
        "Give each row its query as the answer, and its database: a SQLite file in `database` or `db_id` "
        "(looked for below reward.database_dir), or the statements that build it in `database_script`."
    )

    def __init__(
        self,
        database_dir: str | None = None,
        judge: Judge = Judge(),  # noqa: B008
        sandbox: Sandbox = Sandbox(),  # noqa: B008
    ) -> None:
        self.database_dir = database_dir
        self.judge = judge
        self._runner = Runner(sandbox)

    def check(self, tasks: Sequence[Task]) -> None:
        self._runner.require()
        if self.judge.model:
            self.judge.check()
        super().check(tasks)

    def expected(self, task: Task) -> Problem:
        name, script = column(task, "database", "db_path", "db_id"), column(task, "database_script", "sql_context")
        if not (name or script):
            raise UnfitRow("it names no database")
        problem = Problem(answer_of(task), None if script else self._file(str(name)), script)
        _schema_names(problem)
        return problem

    def reference(self, task: Task) -> str | None:
        return f"```sql\n{task.answer}\n```"

    def score(self, episodes: Sequence[Episode]) -> list[Score]:
        attempts = [(said(episode), self.expected(episode.task)) for episode in episodes]
        scores = self._runner.map(self._grade, attempts)
        wrong = [place for place, score in enumerate(scores) if self.judge.model and score.correct is False]
        questions = [
            Question(_LIKENESS, {"reference": attempts[at][1].reference, "candidate": _query(attempts[at][0])}, "01234")
            for at in wrong
        ]
        for place, verdict in zip(wrong, self.judge.verdicts(questions), strict=True):
            score, likeness = scores[place], int(verdict.choice or 0) / 4
            score = replace(score, reward=(score.reward or 0) + 2 * likeness, parts={**score.parts, "judge": likeness})
            scores[place] = verdict.applied_to(score)
        return scores

    def close(self) -> None:
        self._runner.close()

    def _file(self, name: str) -> Path:
        root = Path(self.database_dir or ".")
        places = (root / name, root / name / f"{name}.sqlite", root / f"{name}.sqlite", root / f"{name}.db")
        if not (file := next((place for place in places if place.is_file()), None)):
            raise UnfitRow(f"the database {name} is not in {root.absolute()}")
        return file.resolve()

    def _grade(self, attempt: tuple[str, Problem]) -> Score:
        response, problem = attempt
        query = _query(response)
        words, wanted = _words(query), _words(problem.reference)
        message = {"query": query, "reference": problem.reference, "script": problem.script, "ordered": _sorts(wanted)}
        outcome = self._runner.run("sql", message, file=problem.file)
        if not outcome.replies and not outcome.fault:
            return not_scored(f"the reference query failed or passed the sandbox's limits: {problem.reference}")
        found = outcome.replies[1] if len(outcome.replies) > 1 else {"executes": False, "same": False}
        names, same = _schema_names(problem), bool(found["same"])
        if same and outcome.replies[0]["empty"]:  # Any query can find nothing, so it has to look in the same place.
            same = names & set(words) == names & set(wanted)
        parts = {
            "same": float(same),
            "judge": float(same),
            "executes": float(found["executes"]),
            "schema": jaccard(names & set(words), names & set(wanted)),
            "bigrams": jaccard(set(itertools.pairwise(words)), set(itertools.pairwise(wanted))),
            "format": float(response.lower().count("```sql") == 1 and response.count("```") == 2),
        }
        reward = sum(value * {"same": 3, "judge": 2}.get(name, 1) for name, value in parts.items())
        return in_sandbox(Score(reward, same, parts, success=same), outcome)


def jaccard(first: Collection[object], second: Collection[object]) -> float:
    union = {*first, *second}
    return len(set(first) & set(second)) / len(union) if union else 1.0


def _query(response: str) -> str:
    block = last_fenced(response, ("sql", "sqlite"))
    return (next(reversed(tagged(response, "answer")), response) if block is None else block).strip()


def _words(query: str) -> list[str]:
    return [token if token[0] == "'" else token.strip('"`[]').lower() for token in _TOKEN.findall(query)]


def _sorts(words: Sequence[str]) -> bool:
    """Whether the outermost query has an ORDER BY."""
    depths = itertools.accumulate((word == "(") - (word == ")") for word in words)
    return ("order", "by") in itertools.pairwise(word for word, depth in zip(words, depths, strict=True) if not depth)


@functools.lru_cache(maxsize=4096)
def _schema_names(problem: Problem) -> frozenset[str]:
    """Return the names of the tables and columns.

    Only the data's own SQL runs here, and the reference is only compiled.
    """
    listing = (
        "SELECT m.name, c.name FROM sqlite_master m, pragma_table_info(m.name) c WHERE m.type IN ('table', 'view')"
    )
    try:
        with closing(connect(str(problem.file) if problem.file else None, problem.script)) as database:
            names = frozenset(name.lower() for row in database.execute(listing) for name in row)
            allow_only_reading(database)
            database.execute(f"EXPLAIN {problem.reference}")
            return names
    except (sqlite3.Error, ValueError) as error:
        raise UnfitRow(f"SQLite refuses its database or its query ({error})") from None
