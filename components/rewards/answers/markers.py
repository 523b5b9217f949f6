"""The places where a response announces its answer: boxes, `####`, `<answer>` and phrases such as `Answer:`."""

import re
from dataclasses import dataclass

from components.data.values import closing_brace

_BOX = re.compile(r"\\(?:boxed|fbox) ?(?:\{|(?<= )(?P<bare>[^\s{]{1,40}?)(?=[.,]?(?:\s|$)))")
_BLANK = re.compile(r"(?:[ ?_~]|\.\.\.|\\[ ,;_]|\\(?:q?quad|square|[lc]?dots)|\\(?:[hv]?phantom|hspace) ?\{.*\})*+")
_MARKER = re.compile(
    r"""(?imx)
      (?P<tag><answer>)
    | (?P<hashes>(?<!\#)\#{4}(?!\#))
    | (?P<label>(?:^(?-i:A):|\banswer\**[ ]?[:=])\**
      | \bfinal[ ]answer(?:[ ]is\b[ ]?:?|\**$) | ^[#* ]{0,8}answer\**$)
    | \banswer(?:[ ]to[ ][^\n]{1,80}?)?[ ](?:is|(?:would|should|must|will)[ ]be)\b[ ]?:?
    """
)
_HEADING = re.compile(r"(?:\d{1,2}[.)] )?[^\W\d_]")


@dataclass(frozen=True, slots=True)
class Marked:
    """`content` was announced by the marker at `start`, and ends at `end`. It is None for a box left open."""

    content: str | None
    start: int
    end: int
    is_label: bool = True
    """False for a mere phrase such as `the answer is`, which may also stand in the working."""


def boxes(text: str) -> list[Marked]:
    """The outermost boxes. A blank one, as in an echo of the question or the instructions, is none."""
    found: list[Marked] = []
    position = 0
    while box := _BOX.search(text, position):
        if box["bare"]:
            content, position = box["bare"], box.end()
        else:
            close = closing_brace(text, box.end())
            if close is None:
                return [*found, Marked(None, box.start(), len(text))]
            content, position = " ".join(text[box.end() : close].split()), close + 1
        if content.startswith(r"\boxed{") and closing_brace(content, 7) == len(content) - 1:
            content = content[7:-1].strip()
        if not _BLANK.fullmatch(content):
            found.append(Marked(content, box.start(), position))
    return found


def announcements(text: str, start: int = 0) -> list[Marked]:
    """Each marker from `start` on, with the line that follows it, up to the next marker."""
    markers = list(_MARKER.finditer(text, start))
    found = []
    for index, marker in enumerate(markers):
        limit = markers[index + 1].start() if index + 1 < len(markers) else len(text)
        following = text[marker.end() : limit]
        content = following.lstrip()
        begin = limit - len(content)
        if marker["tag"] and "</answer>" in content:
            content = content.partition("</answer>")[0].rstrip().replace("\n", " ")
        else:
            content = content.partition("\n")[0].partition("</answer>")[0].rstrip()
        end = begin + len(content)
        is_heading = marker["hashes"] and _HEADING.match(content) and "\n" in text[end : end + 2]
        if content and not is_heading:
            found.append(Marked(content, marker.start(), end, is_label=bool(marker.lastgroup)))
    return found
