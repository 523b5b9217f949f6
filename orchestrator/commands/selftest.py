"""`selftest`: checks that the fast paths give the same results as the plain computation on this machine."""

from orchestrator.commands._arguments import Parser
from orchestrator.config.hardware import Hardware
from orchestrator.console import console, duration


def main(arguments: list[str]) -> int:
    parser = Parser(
        "selftest",
        "Check every fast path that this machine can run against the plain computation, on random weights and with no "
        "network. Exits with 1 if any check fails.",
    )
    parser.add_argument("checks", nargs="*", metavar="CHECK", help="names from the table; all by default")
    parser.add_argument("--cpu", action="store_true", help="on the CPU, even where there is a GPU")
    options = parser.parse_args(arguments)
    from orchestrator.selftest.runner import CHECKS, machine, run

    if unknown := [name for name in options.checks if name not in CHECKS]:
        parser.error(f"there is no check {unknown[0]}; choose from {', '.join(CHECKS)}")
    hardware, say = Hardware("cpu" if options.cpu else "auto", 1, "auto", "auto", None), console().print
    say(f"{run(machine, hardware).words}\n")
    outcomes = {}
    for name in options.checks or CHECKS:
        outcomes[name] = outcome = run(CHECKS[name], hardware)
        say(f"{name:<{max(map(len, CHECKS))}}  {outcome.state:<7}  {outcome.seconds:3.0f} s  {outcome.words}")
    for name, outcome in outcomes.items():
        if outcome.log:
            say(f"\nThe end of what {name} printed:\n{outcome.log}")
    states = [outcome.state for outcome in outcomes.values()]
    counts = f"{states.count('ok')} ok, {states.count('FAILED')} failed, {states.count('skipped')} skipped"
    say(f"\n{counts}, in {duration(sum(outcome.seconds for outcome in outcomes.values()))}")
    return int("FAILED" in states)
