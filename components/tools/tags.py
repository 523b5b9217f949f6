"""Calls between tags, such as `<python>print(1)</python>`. A closing tag ends the reply, so a reply has one call."""

import functools
import json
from collections.abc import Mapping, Sequence

from components.errors import ConfigError, did_you_mean
from components.rewards.answers.tool_calls import ToolCall
from components.tools.formats import Attempt, Signatures, Unreadable, as_argument, attempted
from components.tools.signatures import Signature


class Tags:
    def __init__(self, signatures: Signatures, chosen: Mapping[str, Sequence[str]]) -> None:
        for name in chosen.keys() - signatures.keys():
            raise ConfigError(f"env.tags.{name} names no tool. {did_you_mean(name, signatures)}")
        self.pairs = {name: tuple(chosen.get(name, (f"<{name}>", f"</{name}>"))) for name in signatures}
        openings = [opening for opening, _ in self.pairs.values()]
        if len(set(openings)) < len(openings):
            raise ConfigError("Two tools have the same opening tag. Give each its own in env.tags.")
        self.closings = list(dict.fromkeys(closing for _, closing in self.pairs.values()))
        for opening, closing in ((opening, closing) for opening in openings for closing in self.closings):
            if closing in opening:
                raise ConfigError(
                    f"The closing tag {closing!r} would end a reply at the opening tag {opening!r}. Change env.tags."
                )

    def __call__(self, reply: str, signatures: Signatures) -> list[Attempt]:
        ends = [(reply.find(closing), closing) for closing in self.closings if closing in reply]
        if not ends:
            return []
        end, closing = min(ends)
        openings = {name: pair[0] for name, pair in self.pairs.items() if pair[1] == closing}
        start, length, name = max((reply.rfind(tag, 0, end), len(tag), name) for name, tag in openings.items())
        if start < 0:
            return [Unreadable(f"{openings[name]} is missing", is_complete=False)]
        return attempted(functools.partial(_as_call, signatures[name]), reply[start + length : end])

    def describe(self, signature: Signature) -> str:
        opening, closing = self.pairs[signature.name]
        keys = ", ".join(f'"{key}": …' for key in signature.parameters.get("properties", ()))
        return f"{opening}{signature.main_parameter or (keys and f'{{{keys}}}')}{closing} {signature.description}"


def _as_call(signature: Signature, text: str) -> list[ToolCall]:
    """The text is the main argument or, where there is none, all of them as JSON."""
    if parameter := signature.main_parameter:
        return [ToolCall(signature.name, {parameter: as_argument(text, parameter, signature)})]
    if not isinstance(arguments := json.loads(text.strip() or "{}"), dict):
        raise ValueError("its arguments have to be a JSON object")
    return [ToolCall(signature.name, arguments)]
