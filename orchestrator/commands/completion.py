"""`completion`: a script that completes commands, choices and keys in bash and zsh."""

import shlex
from pathlib import Path

from orchestrator.cli import COMMANDS
from orchestrator.commands._arguments import Parser
from orchestrator.config import catalogue
from orchestrator.config.compose import compose, flatten
from orchestrator.sweeps.reading import ready_sweeps

# The words are in the script, so that no key press waits for Python. Bash splits a word at its "=".
_SCRIPT = """\
[ -n "${ZSH_VERSION-}" ] && autoload -U +X bashcompinit && bashcompinit
_baton() {
    local line=${COMP_LINE:0:COMP_POINT} commands=%(commands)s keys=%(keys)s choices=%(choices)s
    local word=${line##* } words=$keys
    if [[ $word == *=* ]]; then words=$choices; elif [[ $COMP_CWORD == 1 ]]; then words="$commands $keys"; fi
    COMPREPLY=($(compgen -W "$words" -- "$word"))
    [[ -z ${ZSH_VERSION-} && $word == *=* && $COMP_WORDBREAKS == *=* ]] && COMPREPLY=("${COMPREPLY[@]#*=}")
    [[ ${COMPREPLY[*]} == *= ]] && compopt -o nospace 2>/dev/null
    return 0
}
complete -o default -F _baton baton
"""


def main(arguments: list[str]) -> int:
    parser = Parser("completion", 'Print a script for bash or zsh. Load it with: eval "$(baton completion)"')
    parser.add_argument("-cd", "--config-dir", type=Path, action="append", default=[], help="your own config groups")
    folders = parser.parse_args(arguments).config_dir
    groups = catalogue.groups(folders) | {"sweep": ready_sweeps(folders)}
    groups = {group: names for group, names in groups.items() if group not in ("site", "sweeps")}
    keys = [key for key, _ in flatten(compose([]).config) if not key.endswith("_target_")]
    words = {
        "commands": list(COMMANDS),
        "keys": [f"{key}=" for key in dict.fromkeys([*groups, *keys, "data.path"])],
        "choices": [f"{group}={name}" for group, names in groups.items() for name in names],
    }
    print(_SCRIPT % {kind: shlex.quote(" ".join(own)) for kind, own in words.items()}, end="")
    return 0
