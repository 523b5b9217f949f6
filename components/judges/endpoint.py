"""Asking an OpenAI-compatible server."""

import contextlib
import os
import re
import time
from collections.abc import Sequence
from typing import Any

import requests
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from components.data.nesting import load_json
from components.judges.base import Judge
from components.judges.question import Question, Ruling
from components.threads import in_threads

_WORTH_RETRYING = (408, 409, 429)
_TOO_LONG = re.compile(r"context.(length|size|window)|too (long|large)|max\w{0,20}.model.len", re.IGNORECASE)
_LONGEST_WAIT = 600.0
FIRST_WAIT = 1.0
LONGEST_BODY = 8 << 20
"""Bytes."""


class Endpoint:
    def __init__(self, judge: Judge) -> None:
        self._judge = judge
        self._key = os.environ.get(judge.api_key_env or "", "").strip()
        self._not_before = 0.0
        """A Retry-After holds for every thread."""

    def ask(self, questions: Sequence[Question]) -> list[Ruling]:
        return in_threads(self._with_retries, questions, self._judge.concurrency)

    def _with_retries(self, question: Question) -> Ruling:
        tokens, fault, again = 0, "", True
        for attempt in range(self._judge.retries + 1):
            if not again:
                break
            time.sleep(attempt and min(FIRST_WAIT * 2 ** (attempt - 1), _LONGEST_WAIT))
            while (wait := self._not_before - time.monotonic()) > 0:
                time.sleep(wait)
            try:
                with self._post(question) as response:
                    body = _body(response)
            except requests.RequestException as error:  # Its text may hold the request's headers.
                fault = f"gave no answer ({type(error).__name__})"
                continue
            is_too_long = response.status_code in (400, 413) and _TOO_LONG.search(body)
            if is_too_long and (shorter := question.shortened()):
                return self._with_retries(shorter)
            if response.status_code != 200:
                fault = f"answered {response.status_code}: {self._excerpt(body)}"
                again = response.status_code >= 500 or response.status_code in _WORTH_RETRYING
                self._heed(response.headers.get("Retry-After"))
                continue
            reply, spent = read_body(body)
            tokens += spent
            if (choice := question.read(reply)) is not None:
                return Ruling(choice, tokens)
            fault = f"gave no verdict: {self._excerpt(reply or body)}"
        return Ruling(None, tokens, f"at {self._judge.url} {fault}")

    def _post(self, question: Question) -> requests.Response:
        judge = self._judge
        body: dict[str, Any] = {
            "model": judge.model,
            "messages": [{"role": "user", "content": question.prompt(explain=judge.explain)}],
            "temperature": 0,
            "max_tokens": judge.max_tokens,
        }
        if judge.constrained:
            schema = {"name": "verdict", "strict": True, "schema": question.schema(explain=judge.explain)}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        return requests.post(
            f"{str(judge.url).rstrip('/')}/chat/completions",
            json={name: value for name, value in (body | judge.options).items() if value is not None},
            headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
            timeout=judge.timeout,
            allow_redirects=False,
            stream=True,
        )

    def _heed(self, retry_after: str | None) -> None:
        with contextlib.suppress(InvalidHeader, ValueError, OverflowError):
            wait = min(Retry().parse_retry_after(retry_after or "0"), _LONGEST_WAIT)
            self._not_before = max(self._not_before, time.monotonic() + wait)

    def _excerpt(self, text: str) -> str:
        """Servers quote a key that they refuse."""
        return repr((text.replace(self._key, "***") if self._key else text)[:200])


def read_body(body: str) -> tuple[str, int]:
    """The reply and the tokens that it cost, as far as they can be read."""
    data: Any = None
    reply, tokens = "", 0
    with contextlib.suppress(ValueError):
        data = load_json(body)
    with contextlib.suppress(ValueError, LookupError, TypeError, OverflowError):
        tokens = int(data["usage"]["total_tokens"])
    with contextlib.suppress(LookupError, TypeError):
        reply = data["choices"][0]["message"]["content"]
    return reply if isinstance(reply, str) else "", tokens if 0 <= tokens < 2**31 else 0


def _body(response: requests.Response) -> str:
    """Its beginning, where it is too long. That is no JSON, and so no verdict."""
    content = bytearray()
    for piece in response.iter_content(1 << 16):
        content += piece
        if len(content) > LONGEST_BODY:
            break
    return content[:LONGEST_BODY].decode("utf-8-sig", errors="replace")
