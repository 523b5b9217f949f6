"""`figure DIR...`: curves for a paper, one panel in each file, with their data."""

from pathlib import Path

from components.errors import ConfigError
from orchestrator.commands._arguments import Parser
from orchestrator.console import console, near, warn

_AGAINST = {"step": "step", "tokens": "tokens/total", "time": "time/total"}


def main(arguments: list[str]) -> int:
    parser = Parser("figure", "Draw a metric against training, with seeds as repeats, and write its data as CSV.")
    add = parser.add_argument
    add("dirs", nargs="+", type=Path, metavar="DIR", help="a run, a grid, a study, or any folder above them")
    add("--metric", action="append", metavar="NAME", help="any name in metrics.jsonl; each gets a file of its own")
    add("--against", choices=_AGAINST, default="step", help="the horizontal axis (default: step)")
    add("--rename", action="append", nargs=2, default=[], metavar=("OLD", "NEW"), help="a curve's or an axis's label")
    add(
        "--size",
        nargs=2,
        type=float,
        default=(3.25, 2.4),
        metavar=("WIDTH", "HEIGHT"),
        help="in inches (default: 3.25 2.4)",
    )
    add("--format", choices=("pdf", "svg", "png"), default="pdf", help="(default: pdf)")
    add("--ignore", action="append", default=[], metavar="KEY", help="treat runs that differ in KEY as repeats")
    add("--out", type=Path, metavar="DIR", help="default: figures/ under the first DIR")
    options = parser.parse_intermixed_args(arguments)
    if not all(1 <= inches <= 40 for inches in options.size):
        raise ConfigError("--size takes a width and a height from 1 to 40 inches.")

    from orchestrator.reports.panels import load_panel, refuse_unused_names, write_panel

    names, against = dict(options.rename), _AGAINST[options.against]
    panels = [load_panel(options.dirs, metric, against, options.ignore) for metric in options.metric or [None]]
    refuse_unused_names(panels, names)
    for warning in dict.fromkeys(each for panel in panels for each in panel.warnings):
        warn(warning)
    for panel in panels:
        file = write_panel(panel, names, options.size, options.format, options.out or options.dirs[0] / "figures")
        console().print(f"Wrote {near(file)}, and its data to {file.with_suffix('.csv').name}.")
    return 0
