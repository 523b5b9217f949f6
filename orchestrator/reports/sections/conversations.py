"""Whole episodes of several turns."""

from collections.abc import Iterator

from orchestrator.reports.evaluations import Evaluations
from orchestrator.reports.sections.answers import images_of
from orchestrator.reports.sections.base import Block, Conversation
from orchestrator.reports.settings import as_text


def blocks(evaluations: Evaluations) -> Iterator[Block]:
    shown = []
    for name, held in evaluations.items():
        samples = [
            (evaluated.run.seed, problem, sample)
            for evaluated in held
            for problem in evaluated.final
            for sample in problem["samples"]
            if sample.get("turns") and sample["reward"] is not None
        ]
        samples = [each for each in samples if "images" in each[1]] or samples
        ranked = sorted(samples, key=lambda each: (-each[2]["reward"], -len(each[2]["turns"])))
        places = {len(ranked) - 1: "lowest", len(ranked) // 2: "median", 0: "highest"} if ranked else {}
        for place, which in sorted(places.items()):
            seed, problem, sample = ranked[place]
            tied = ranked[0][2]["reward"] == ranked[-1][2]["reward"]
            title = f"{name}, seed {seed}: " + ("all earned the same" if tied else f"the {which} reward")
            shown.append(Conversation(title, as_text(sample["prompt"]), images_of(problem), sample))
    if shown:
        yield "From the last evaluation. All of its conversations are in evals/, and training's in rollouts.jsonl."
        yield from shown
