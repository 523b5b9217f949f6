"""The requests, responses and errors of OpenAI's chat completions and completions, as JSON."""

import json
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, StrictInt, ValidationError

from components.tools.signatures import Signature
from components.types import Message

MODEL = "policy"


class ApiError(Exception):
    def __init__(self, message: str, code: str | None = None, param: str | None = None, status: int = 400) -> None:
        super().__init__(message)
        self.code, self.status = code, status
        self.body = {"error": {"message": message, "type": "invalid_request_error", "param": param, "code": code}}


def _joined_text(content: Any) -> Any:
    if not isinstance(content, list):
        return content
    if not all(isinstance(part, dict) and isinstance(part.get("text"), str) for part in content):
        raise ValueError("only parts of type text are supported")
    return "".join(part["text"] for part in content)


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value or []


def _only_one(prompt: Any) -> Any:
    if not (isinstance(prompt, list) and prompt and isinstance(prompt[0], str | list)):
        return prompt
    if len(prompt) > 1:
        raise ValueError("send one prompt in each request")
    return prompt[0]


class _CalledFunction(BaseModel):
    name: str
    arguments: str


class _ToolCall(BaseModel):
    id: str
    type: Literal["function"] = "function"
    function: _CalledFunction


class _Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Annotated[str | None, BeforeValidator(_joined_text)] = None
    name: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[_ToolCall] | None = None
    tool_call_id: str | None = None

    def plain(self) -> Message:
        given = {name: value for name, value in self.model_dump().items() if value}
        return given | {"role": "system" if self.role == "developer" else self.role, "content": self.content or ""}


class _Function(BaseModel):
    name: str
    description: str | None = None
    parameters: dict[str, Any] | None = None


class _Tool(BaseModel):
    type: Literal["function"]
    function: _Function


class _StreamOptions(BaseModel):
    include_usage: bool | None = None


class Call(BaseModel):
    """What both kinds of request have. Other fields, such as the temperature, are ignored."""

    max_tokens: Annotated[int, Field(ge=1)] | None = None
    max_completion_tokens: Annotated[int, Field(ge=1)] | None = None
    n: Annotated[int, Field(ge=1, le=128)] | None = None
    stop: Annotated[list[Annotated[str, Field(min_length=1, max_length=256)]], BeforeValidator(_as_list)] = Field(
        [], max_length=16
    )
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
    logprobs: int | bool | None = None
    echo: bool | None = None

    @classmethod
    def parse(cls, body: bytes) -> Self:
        try:
            call = cls.model_validate_json(body)
        except ValidationError as error:
            first = error.errors()[0]
            param = ".".join(map(str, first["loc"])) or None
            raise ApiError(f"{param or 'The request'}: {first['msg']}.", first["type"], param) from None
        for name in ("logprobs", "echo"):
            if getattr(call, name):
                raise ApiError(f"{name} is not supported.", "unsupported_parameter", name)
        return call


class ChatCall(Call):
    messages: list[_Message] = Field(min_length=1)
    tools: list[_Tool] | None = None
    tool_choice: Any = None

    @property
    def signatures(self) -> dict[str, Signature]:
        no_parameters = {"type": "object", "properties": {}}
        functions = (tool.function for tool in self.tools or ())
        return {
            each.name: Signature(each.name, each.description or "", each.parameters or no_parameters)
            for each in functions
        }


class TextCall(Call):
    prompt: Annotated[str | list[StrictInt], BeforeValidator(_only_one)]


@dataclass(frozen=True)
class Choice:
    message: Message
    finish_reason: str
    tokens: int


@dataclass(frozen=True)
class Answer:
    call: Call
    id: str
    choices: Sequence[Choice]
    prompt_tokens: int

    def whole(self) -> dict[str, Any]:
        choices = [self._choice(index, "message", each.message) for index, each in enumerate(self.choices)]
        return self._around(choices, "chat.completion") | {"usage": self._usage()}

    def as_events(self) -> bytes:
        """The same as server-sent events."""
        lines = [*map(json.dumps, self._chunks()), "[DONE]"]
        return "".join(f"data: {line}\n\n" for line in lines).encode()

    def _chunks(self) -> Iterator[dict[str, Any]]:
        kind = "chat.completion.chunk"
        for index, choice in enumerate(self.choices):
            delta = dict(choice.message)
            if calls := delta.get("tool_calls"):
                delta["tool_calls"] = [{"index": number} | call for number, call in enumerate(calls)]
            yield self._around([self._choice(index, "delta", delta) | {"finish_reason": None}], kind)
            yield self._around([self._choice(index, "delta", {})], kind)
        if self.call.stream_options and self.call.stream_options.include_usage:
            yield self._around([], kind) | {"usage": self._usage()}

    def _choice(self, index: int, key: str, message: Message) -> dict[str, Any]:
        content = {key: message} if isinstance(self.call, ChatCall) else {"text": message.get("content", "")}
        return {"index": index, **content, "finish_reason": self.choices[index].finish_reason, "logprobs": None}

    def _around(self, choices: list[dict[str, Any]], chat_kind: str) -> dict[str, Any]:
        kind = chat_kind if isinstance(self.call, ChatCall) else "text_completion"
        return {"id": self.id, "object": kind, "created": int(time.time()), "model": MODEL, "choices": choices}

    def _usage(self) -> dict[str, int]:
        sampled, prompt = sum(choice.tokens for choice in self.choices), self.prompt_tokens
        return {"prompt_tokens": prompt, "completion_tokens": sampled, "total_tokens": prompt + sampled}
