"""A given reply as the model's chat template writes it after a prompt, and the tokens of that."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os.path import commonprefix

from components.data.conversations import REASONING_FIELDS, reasoning_and_text
from components.errors import DataError
from components.models.chat.prompts import PromptFormat
from components.types import Author, Episode, Message, Score, StopReason, Task, text_of
from components.utils.thinking import CLOSE_THINK, THINK_TAGS, opens_think

_MARK = "Place8405"


@dataclass(frozen=True)
class WrittenReply:
    """A rendered reply and its prompt. `prompt + reply` is the conversation up to the end of that reply."""

    task: Task
    """The task, with the messages before the reply as its prompt."""
    prompt: str
    reply: str
    message: Message
    has_added_thought: bool = False
    """Whether it holds reasoning that the template would have dropped."""
    as_sampled: bool = False
    """Whether the prompt has to keep the very tokens that sampling would begin with."""


def write_reply(text: PromptFormat, task: Task, message: Message, *, as_sampled: bool = False) -> WrittenReply:
    """The conversation as the template renders it when this reply is its last message.

    Reasoning that the template would drop is written into the reply, between the model's markers. A few templates
    begin a finished reply otherwise than they ask for one: `as_sampled` then keeps the prompt that sampling uses.
    """
    template = text.template
    reasoning, said = reasoning_and_text(message)
    calls = message.get("tool_calls") or []
    if calls and not (template and template.writes_calls):
        raise _refusal(text, task, "does not write tool calls")
    if template is None or not template.marks_turns:
        prompt = text.render(task)
        return WrittenReply(task, prompt, _continuing(text, prompt, reasoning, said), message)

    is_prefilled = len(task.messages) > 1 and task.messages[-1]["role"] == "assistant" and not task.is_dialogue
    if is_prefilled:
        *history, begun = task.messages
        joined = message | {"content": text_of(begun["content"]) + said}
        written = write_reply(text, replace(task, prompt=history), joined, as_sampled=as_sampled)
        start = written.reply.find(beginning := text_of(begun["content"]).strip())
        cut = start + len(beginning) if start >= 0 else 0
        return replace(written, task=task, prompt=written.prompt + written.reply[:cut], reply=written.reply[cut:])

    thought, answer = template.split_reasoning(message)
    is_kept_inline = not reasoning and template.keeps_think_tags
    has_thinking = bool(thought) or answer != said
    is_dropped = has_thinking and not is_kept_inline and not template.writes_reasoning(beside_calls=bool(calls))
    if is_dropped:
        message = {key: value for key, value in message.items() if key not in REASONING_FIELDS} | {"content": answer}
    asking = text.render_turns(task, asks=True)
    prompt, reply = _parted(text, task, message, asking)
    if is_dropped:
        prompt, reply = _with_thought(text, asking, prompt, reply, thought)
    elif as_sampled and prompt != asking and opens_think(asking):
        prompt, reply = _with_thought(text, asking, prompt, reply, thought if thought not in reply else "")
    for name, count in Counter(call["function"]["name"] for call in calls).items():
        if reply.count(name) < count:
            raise _refusal(text, task, f"does not write all {len(calls)} tool calls of a reply")
    return WrittenReply(task, prompt, reply, message, is_dropped, as_sampled)


def encode_reply(text: PromptFormat, written: WrittenReply) -> tuple[list[int], list[int]]:
    """The tokens that are read, and those that are trained. These end with the token that ends the turn."""
    task, message = written.task, written.message
    if text.template and text.template.marks_turns and not written.as_sampled:
        # A token can span the boundary, so the conversation is encoded in one piece, as any server would encode it.
        asked, whole = text.encode_rendered([task, task], [written.prompt, written.prompt + written.reply])
        start = max(1, len(commonprefix([asked, whole])))  # noqa: RUF071
        prompt, reply = whole[:start], whole[start:]
    else:
        prompt, reply = text.encode_rendered([task], [written.prompt])[0], text.tokens(written.reply)
    ends = [place for place, token in enumerate(reply) if text.stops(token)]
    # Stop tokens that the reply's own text spells do not end it, and what follows its end is never sampled.
    spelled = sum(map(text.stops, text.tokens("".join(reasoning_and_text(message))))) if ends else 0
    if len(ends) > spelled:
        return prompt, reply[: ends[spelled] + 1]
    if ends and ends[-1] == len(reply) - 1:
        return prompt, reply
    return prompt, [*reply, text.call_end_token if message.get("tool_calls") else text.end_token]


def write_response(text: PromptFormat, task: Task, response: str | Sequence[Message]) -> list[WrittenReply]:
    """Each of the assistant's messages in a response, after all that comes before it."""
    if isinstance(response, str):
        return [write_reply(text, task, {"role": "assistant", "content": response})]
    return [
        write_reply(text, replace(task, prompt=[*task.messages, *response[:place]], is_dialogue=True), message)
        if place
        else write_reply(text, task, message)
        for place, message in enumerate(response)
        if message["role"] == "assistant"
    ]


def given_episode(text: PromptFormat, replies: Sequence[WrittenReply], seed: int = 0) -> Episode:
    """An episode that trains those replies. One whose prompt rewrites the earlier ones gets a context of its own."""
    episode = Episode(replies[0].task, seed, stop_reason=StopReason.STOP, score=Score(1.0), group=seed)
    for written in replies:
        prompt, reply = encode_reply(text, written)
        if prompt[: len(episode.token_ids)] == episode.token_ids:
            episode.append(prompt[len(episode.token_ids) :], Author.ENVIRONMENT if episode.turns else Author.PROMPT)
        else:
            episode.contexts[len(episode.token_ids)] = prompt
        episode.demonstrate(reply)
        episode.response = text.decode(reply)
    return episode


def _parted(text: PromptFormat, task: Task, message: Message, asking: str) -> tuple[str, str]:
    """Render the whole conversation, and split it where the reply begins."""
    whole = text.render_turns(replace(task, prompt=[*task.messages, message]), asks=False)
    if whole.startswith(asking):
        return asking, whole[len(asking) :]
    # The two may differ anywhere in the history, so they are compared from the end of its last message on.
    *earlier, last = task.messages
    marked = [*earlier, last | {"content": text_of(last.get("content") or "") + _MARK}]
    header = text.render_turns(replace(task, prompt=marked), asks=True).rpartition(_MARK)[2]
    rest = text.render_turns(replace(task, prompt=[*marked, message]), asks=False).rpartition(_MARK)[2]
    shared = re.sub(r"<[^<>]*$", "", commonprefix([header, rest]))  # noqa: RUF071
    reply = rest[len(shared) :]
    if not whole.endswith(reply):
        raise _refusal(text, task, "writes this conversation so that the reply cannot be told from the prompt")
    prompt = whole.removesuffix(reply)
    told = (text_of(each["content"]).strip() for each in task.messages if each["role"] != "assistant")
    if any(each in asking and each not in prompt for each in (*told, text.system_prompt or "")):
        prompt = asking.removesuffix(header[len(shared) :])  # Mistral's older ones lose the system prompt otherwise.
    return prompt, reply


def _with_thought(text: PromptFormat, asking: str, prompt: str, reply: str, thought: str) -> tuple[str, str]:
    """The prompt and the reply with a think block, which takes the place of an empty one."""
    assert text.template
    markers = text.template.thinking
    empty = rf"(?:{re.escape(markers.opening)}\s*)?{re.escape(markers.closing)}\s*"
    if opens_think(asking):
        prompt, reply = asking, re.sub(rf"^\s*{empty}", "", reply)
        if markers.closing in reply and not thought:
            return prompt, reply.removeprefix(markers.opening).lstrip("\n")
        return prompt, _closed(text, thought) + reply
    prompt, reply = re.sub(rf"{empty}$", "", prompt), re.sub(rf"^\s*{empty}", "", reply)
    answer = reply.lstrip(" ")
    return prompt, f"{reply.removesuffix(answer)}{markers.opening}\n{_closed(text, thought)}{answer}"


def _closed(text: PromptFormat, thought: str) -> str:
    markers = text.template.thinking if text.template else THINK_TAGS
    return f"{thought}\n{markers.closing}" + ("\n\n" if markers == THINK_TAGS else "")


def _continuing(text: PromptFormat, prompt: str, reasoning: str, said: str) -> str:
    """A reply where no template marks the turns, so that it simply goes on from the prompt."""
    if not opens_think(prompt):
        return f"{THINK_TAGS.opening}\n{_closed(text, reasoning)}{said}" if reasoning else said
    if CLOSE_THINK in said and not reasoning:
        return said.removeprefix(THINK_TAGS.opening)
    return _closed(text, reasoning) + said


def _refusal(text: PromptFormat, task: Task, fault: str) -> DataError:
    return DataError(
        f"{task.origin or task.id}: the chat template {fault} ({text.template_name}). "
        "Set model.chat_template to one that does, or write the calls into the messages' text."
    )
