"""The result of a comparison, as plain data that prints as a table in a terminal and in a notebook."""

from dataclasses import dataclass
from html import escape
from pathlib import Path

from orchestrator.console import columns
from orchestrator.printable import printable
from orchestrator.reports.formatting import number

HEADERS = ("variant", "seeds", "mean", "IQM", "std")
_MAX_ROWS = 12


@dataclass(frozen=True)
class VariantResult:
    """The scores of one method: a combination of settings, which its seeds repeat."""

    label: str
    """The settings that set it apart from the other variants, such as `algo=grpo`."""
    scores: tuple[float, ...]
    """One score per seed. With several data sets, a seed's score is its mean over them."""
    mean: float
    interval: tuple[float, float] | None
    """The 95% confidence interval of the mean, or None with one seed or when all seeds score the same."""
    iqm: float
    """The interquartile mean."""
    std: float | None
    """The standard deviation over seeds, or None with one seed."""
    runs: tuple[Path, ...]
    """The folders of the runs that were scored."""


@dataclass(frozen=True, repr=False)
class ComparisonResult:
    """What `compare` found, and where it wrote the full report."""

    metric: str
    lower_is_better: bool
    variants: tuple[VariantResult, ...]
    """The variants, with the best mean first."""
    winner: str | None
    """The label of the variant that beats every other in a significance test, or None if none does."""
    verdict: str
    """The conclusion in one sentence."""
    explanation: str
    """The evidence for the verdict, or the reason that there is none."""
    warnings: tuple[str, ...]
    best_model: Path | None
    """The Hugging Face folder of the first variant's best run, or None if the runs are not ranked or saved no model."""
    report: Path
    """The path of `report.html`."""

    def table_caption(self) -> str:
        caption = f"{self.metric}, best first."
        if any(variant.interval for variant in self.variants):
            caption += " In brackets are 95% t intervals over seeds, which do not decide the verdict."
        if len(self.variants) > _MAX_ROWS:
            caption += f" The report has {len(self.variants) - _MAX_ROWS} more variants."
        return caption

    def table_rows(self) -> list[tuple[str, ...]]:
        """Returns the text under `HEADERS` for each of the best variants."""
        return [_row(variant) for variant in self.variants[:_MAX_ROWS]]

    def __repr__(self) -> str:
        table = columns([HEADERS, *self.table_rows()])
        return printable("\n".join([self.table_caption(), table, "", self.verdict, *self._details()]))

    def _repr_html_(self) -> str:
        """Returns the HTML that a notebook shows. The classes keep MathJax from reading a `$` in a label as maths."""
        rows = [_elements("th", *HEADERS), *(_elements("td", *row) for row in self.table_rows())]
        table = "".join(f"<tr>{row}</tr>" for row in rows)
        return (
            f'<div class="tex2jax_ignore mathjax_ignore">{_elements("p", self.table_caption())}<table>{table}</table>'
            f"<p>{_elements('strong', self.verdict)}</p>{_elements('p', *self._details())}</div>"
        )

    def _details(self) -> list[str]:
        return [self.explanation, *(f"Warning: {warning}" for warning in self.warnings), f"Report: {self.report}"]


def _row(variant: VariantResult) -> tuple[str, ...]:
    mean = number(variant.mean)
    if variant.interval:
        mean += f" [{number(variant.interval[0])}, {number(variant.interval[1])}]"
    std = "–" if variant.std is None else number(variant.std)
    return " ".join(printable(variant.label).split()), f"{len(variant.scores):,}", mean, number(variant.iqm), std


def _elements(tag: str, *texts: str) -> str:
    return "".join(f"<{tag}>{escape(printable(text))}</{tag}>" for text in texts)
