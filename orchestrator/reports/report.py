"""Builds the content of a report, before it is written to files or returned."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from orchestrator.reports.comparison import Comparison
from orchestrator.reports.conclusion import Conclusion, conclude
from orchestrator.reports.evaluations import read_evaluations
from orchestrator.reports.fairness import find_warnings, why_unranked
from orchestrator.reports.result import ComparisonResult, VariantResult
from orchestrator.reports.sections import (
    answers,
    conversations,
    curves,
    evaluation,
    inventory,
    novelty,
    proposed_tasks,
    reliability,
    rollout_usage,
    scaling_fits,
    scores,
    studies,
)
from orchestrator.reports.sections.base import Section
from orchestrator.reports.tables import Table
from orchestrator.runs.formats import FORMAT_VERSION


@dataclass(frozen=True)
class Report:
    comparison: Comparison
    conclusion: Conclusion
    warnings: list[str]
    aggregates: scores.Aggregates
    sections: list[Section]
    answers: Table

    def result(self, page: Path) -> ComparisonResult:
        """Returns the scores and the verdict as plain data, for a report that is written to `page`."""
        variants = [
            VariantResult(
                label=variant.label,
                scores=tuple(variant.seed_scores.tolist()),
                mean=mean.value,
                interval=None if mean.low is None or mean.high is None else (mean.low, mean.high),
                iqm=iqm.value,
                std=variant.std,
                runs=tuple(run.folder.path for run in variant.runs),
            )
            for variant, (mean, iqm) in zip(self.comparison.variants, self.aggregates, strict=True)
        ]
        return ComparisonResult(
            metric=self.comparison.metric,
            lower_is_better=self.comparison.options.lower_is_better,
            variants=tuple(variants),
            winner=self.conclusion.winner,
            verdict=self.conclusion.headline,
            explanation=self.conclusion.explanation,
            warnings=tuple(self.warnings),
            best_model=_best_model(self.comparison),
            report=page,
        )

    def summary(self) -> dict[str, Any]:
        """Returns the content of `comparison.json`."""
        comparison, conclusion = self.comparison, self.conclusion
        variants = [
            {
                "label": variant.label,
                "mean": mean._asdict(),
                "iqm": iqm._asdict(),
                "runs": [
                    {"name": run.name, "seed": run.seed, "data": task or None, "score": run.last(comparison.metric)}
                    for task, runs in variant.tasks.items()
                    for run in runs
                ],
            }
            for variant, (mean, iqm) in zip(comparison.variants, self.aggregates, strict=True)
        ]
        return {
            "format_version": FORMAT_VERSION,
            "winner": conclusion.winner,
            "verdict": f"{conclusion.headline} {conclusion.explanation}",
            "metric": comparison.metric,
            "lower_is_better": comparison.options.lower_is_better,
            "alpha": comparison.options.alpha,
            "test": conclusion.test,
            "detectable_difference": conclusion.detectable,
            "seeds_needed": conclusion.seeds_needed,
            "warnings": self.warnings,
            "variants": variants,
            "pairs": [asdict(pair) for pair in conclusion.pairs],
            "left_out": {run.name: why for run, why in comparison.left_out.items()},
        }


def _best_model(comparison: Comparison) -> Path | None:
    saved = [run for run in comparison.variants[0].runs if run.folder.model_dir.is_dir()]
    if not saved or len(comparison.compared) == 1 or why_unranked(comparison):
        return None
    sign = -1 if comparison.options.lower_is_better else 1
    return max(saved, key=lambda run: sign * (run.last(comparison.metric) or 0)).folder.model_dir


def build_report(comparison: Comparison) -> Report:
    conclusion, aggregates = conclude(comparison), scores.aggregate(comparison)
    evaluations, unreadable = read_evaluations(comparison)
    problems = answers.side_by_side(evaluations)
    parts = [
        ("scores", "Scores", scores.blocks(comparison, conclusion, aggregates)),
        ("curves", "Learning curves", curves.blocks(comparison)),
        ("spending", "Where did the rollouts go?", rollout_usage.blocks(comparison)),
        ("tasks", "Proposed tasks", proposed_tasks.blocks(comparison)),
        ("study", "Study", studies.blocks(comparison)),
        ("novelty", "Did it learn anything new?", novelty.blocks(comparison, evaluations)),
        ("ceilings", "Where is it heading?", scaling_fits.blocks(comparison)),
        ("evaluation", "Last evaluation", evaluation.blocks(comparison, evaluations)),
        ("trust", "Can the scores be trusted?", reliability.blocks(comparison, evaluations)),
        ("conversations", "Conversations", conversations.blocks(evaluations)),
        ("answers", "Answers", answers.blocks(problems)),
        ("runs", "Settings and runs", inventory.blocks(comparison)),
    ]
    sections = [Section(name, title, held) for name, title, blocks in parts if (held := list(blocks))]
    warnings = [*find_warnings(comparison), *unreadable]
    return Report(comparison, conclusion, warnings, aggregates, sections, answers.answer_table(problems))
