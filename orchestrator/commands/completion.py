"""`completion`: a script that completes commands, choices and keys in bash and zsh."""

import shlex

from orchestrator.commands import COMMANDS
from orchestrator.commands._arguments import Parser, add_config_dir, choices
from orchestrator.config.compose import compose
from orchestrator.keys import flatten

# The words are in the script, so that no key press waits for Python. Bash splits a word at its "=".
_SCRIPT = """\
_baton_commands=%(commands)s _baton_keys=%(keys)s _baton_choices=%(choices)s
if [ -n "${ZSH_VERSION-}" ]; then
    _baton() {
        if [[ $PREFIX == *=* ]]; then
            compadd -- ${=_baton_choices} || { compset -P '*='; _files; }
        else
            [[ $CURRENT == 2 ]] && compadd -- ${=_baton_commands}
            compadd -Q -S '' -- ${=_baton_keys}
            (( compstate[nmatches] )) || _files
        fi
    }
    typeset -f compdef >/dev/null || { autoload -U compinit && compinit -i -D; }
    compdef _baton baton
else
    _baton() {
        local line=${COMP_LINE:0:COMP_POINT} words=$_baton_keys
        local word=${line##* }
        [[ $COMP_CWORD == 1 ]] && words="$_baton_commands $words"
        [[ $word == *=* ]] && words=$_baton_choices
        COMPREPLY=($(compgen -W "$words" -- "$word"))
        [[ $word == *=* && $COMP_WORDBREAKS == *=* ]] && COMPREPLY=("${COMPREPLY[@]#*=}")
        [[ ${COMPREPLY[*]} == *= ]] && compopt -o nospace 2>/dev/null
        return 0
    }
    complete -o default -F _baton baton
fi
"""


def main(arguments: list[str]) -> int:
    parser = Parser("completion", 'Print a script for bash or zsh. Load it with: eval "$(baton completion)"')
    add_config_dir(parser)
    groups = choices(parser.parse_args(arguments).config_dir)
    keys = [key for key, _ in flatten(compose([]).config) if not key.endswith("_target_")]
    words = {
        "commands": list(COMMANDS),
        "keys": [f"{key}=" for key in dict.fromkeys([*groups, *keys, "data.path"])],
        "choices": [f"{group}={name}" for group, names in groups.items() for name in names],
    }
    print(_SCRIPT % {kind: shlex.quote(" ".join(own)) for kind, own in words.items()}, end="")
    return 0
