"""The tokens with which a chat template ends the assistant's turn."""

from collections.abc import Collection
from dataclasses import dataclass
from os.path import commonprefix

from components.models.chat.chat_template import (
    ANSWER,
    ASKED,
    CALL,
    CALL_RESULT,
    QUESTION,
    SAID,
    THOUGHT,
    VALUE,
    ChatTemplate,
)


@dataclass(frozen=True)
class TurnEnds:
    """The tokens that end the assistant's turn. Each is None where the template writes no single token there."""

    after_reply: int | None = None
    after_call: int | None = None
    closing: str = ""
    """What it writes between a reply's text and the token that ends the turn, such as `<|END_RESPONSE|>`."""

    @property
    def tokens(self) -> set[int]:
        return {token for token in (self.after_reply, self.after_call) if token is not None}


def turn_ends(template: ChatTemplate, declared: Collection[int]) -> TurnEnds:
    """Find the tokens that end a turn, preferring declared stop tokens.

    A base model often declares none of its template's.
    """
    tokenizer = template.tokenizer
    control = {index for index, token in tokenizer.added_tokens_decoder.items() if token.content.strip()} | {*declared}

    def control_tokens(text: str) -> list[int]:
        return [token for token in tokenizer(text, add_special_tokens=False)["input_ids"] if token in control]

    ending = template.probe(QUESTION, ANSWER).partition(SAID)[2]
    before_next = template.probe(QUESTION, ANSWER, QUESTION).partition(SAID)[2].partition(ASKED)[0]
    reasoned = template.probe(QUESTION, ANSWER | {"reasoning_content": THOUGHT})
    within = control_tokens(reasoned.partition(THOUGHT)[2].partition(SAID)[0])
    # GLM closes no turn: the model ends its own by writing the header of the next.
    is_closed = bool(ending.strip())
    always = control_tokens(commonprefix([ending, before_next])) if is_closed else []  # noqa: RUF071
    possible = [token for token in control_tokens(ending if is_closed else before_next) if token not in within]
    if is_closed and before_next.startswith(ending):  # All of it ends the turn, so the last token is the stop.
        possible.reverse()
    after_reply = next(iter([token for token in always if token in declared] + possible), None)
    closing = ending if after_reply is None else ending.partition(tokenizer.decode([after_reply]))[0]
    closing = closing if closing.strip() else ""
    if not template.writes_calls or after_reply is None:
        return TurnEnds(after_reply, after_reply, closing)

    call = template.probe(QUESTION, CALL)
    after_arguments = control_tokens(call.rpartition(VALUE)[2])
    if not is_closed:
        following = control_tokens(template.probe(QUESTION, CALL, CALL_RESULT).removeprefix(call))
        return TurnEnds(after_reply, next(iter(following), after_reply))
    known = [token for token in after_arguments if token == after_reply or token in declared]
    return TurnEnds(after_reply, next(iter(known + after_arguments[-1:]), after_reply), closing)
