"""Asking an OpenAI-compatible server, through the `openai` client."""

import asyncio
import contextlib
import os
import re
import ssl
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlsplit
from urllib.request import proxy_bypass

import httpx2
import openai
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from components.data.nesting import load_json
from components.errors import RunError
from components.judges.question import YES_NO, Question, Verdict
from components.judges.spec import JudgeSettings
from components.utils.threads import in_threads

_WORTH_RETRYING = (408, 409, 429)
_TOO_LONG = re.compile(r"context.(length|size|window)|too (long|large)|max\w{0,20}.model.len", re.IGNORECASE)
_FILTERED = ("content_filter", "content_policy_violation", "invalid_prompt")
"""The error codes with which OpenAI and Azure turn a text away."""
_VERDICT_IN_JSON = re.compile(r'\s*\{.*"verdict_\w+"\s*:\s*"\w+"', re.DOTALL)
_LONGEST_WAIT = 600.0
FIRST_WAIT = 1.0
LONGEST_BODY = 8 << 20
"""The most bytes of a reply that are read."""
_TRIAL = Question("Does the response answer the prompt?", {"prompt": "Say hello.", "response": "Hello."}, YES_NO)


@dataclass(frozen=True)
class Reply:
    """What one request gave. Without a `fault`, the text is the judge's whole answer."""

    text: str = ""
    tokens: int = 0
    fault: str = ""
    may_pass: bool = False
    """Whether the same request could do better next time."""
    refused: bool = False
    too_long: bool = False


class Endpoint:
    def __init__(self, judge: JudgeSettings) -> None:
        self._judge = judge
        self._key = os.environ.get(judge.api_key_env or "", "").strip()
        self._not_before = 0.0
        """The time before which no request is sent, since a Retry-After header holds for all of them."""
        self._is_checked = False

    def check(self) -> None:
        """Ask one harmless question, so that a server that cannot judge stops the run before its first step."""
        if self._is_checked:
            return
        (reply,) = self._replies([_TRIAL], needs_verdict=False)
        if reply.fault:
            raise RunError(f"The judge at {self._judge.url} fails on a trial question: it {reply.fault}")
        self._is_checked = True

    def ask(self, questions: Sequence[Question]) -> list[Verdict]:
        verdicts = []
        for reply in self._replies(questions, needs_verdict=True):
            choice, fault = (None, f"at {self._judge.url} {reply.fault}") if reply.fault else (reply.text, "")
            verdicts.append(Verdict(choice, reply.tokens, fault, reply.refused))
        return verdicts

    def _replies(self, questions: Sequence[Question], *, needs_verdict: bool) -> list[Reply]:
        """Ask the questions concurrently. With `needs_verdict`, the text of each reply is the choice that it states.

        Only async code can be cut off at a deadline. It gets a thread of its own, since the caller's may run a loop.
        """
        dropped = threading.Event()

        async def ask_all() -> list[Reply]:
            slots = asyncio.Semaphore(self._judge.concurrency)

            async def ask_one(question: Question) -> Reply:
                async with slots:
                    return await self._with_retries(client, question, dropped, needs_verdict)

            # Without a key of ours, the client would send OPENAI_API_KEY to whatever server this is.
            async with openai.AsyncOpenAI(
                base_url=self._judge.url,
                api_key=self._key or "none",
                timeout=None,
                max_retries=0,
                http_client=_http_client(str(self._judge.url)),
            ) as client:
                return await asyncio.gather(*map(ask_one, questions))

        try:
            return in_threads(asyncio.run, [ask_all()], 1)[0]
        finally:
            dropped.set()  # A run that is told to stop sends no further request.

    async def _with_retries(
        self, client: openai.AsyncOpenAI, question: Question, dropped: threading.Event, needs_verdict: bool
    ) -> Reply:
        tokens, reply = 0, Reply()
        for attempt in range(self._judge.retries + 1):
            await asyncio.sleep(attempt and min(FIRST_WAIT * 2 ** (attempt - 1), _LONGEST_WAIT))
            while (wait := self._not_before - time.monotonic()) > 0:
                await asyncio.sleep(wait)
            if dropped.is_set():
                break
            reply = await self._request(client, question)
            tokens += reply.tokens
            if reply.too_long and (shorter := question.shortened()):
                return await self._with_retries(client, shorter, dropped, needs_verdict)
            if needs_verdict and not reply.fault:
                choice = question.read(reply.text)
                reply = Reply(choice) if choice is not None else self._no_verdict(reply.text)
            if not reply.may_pass:
                break
        return replace(reply, tokens=tokens)

    async def _request(self, client: openai.AsyncOpenAI, question: Question) -> Reply:
        judge, content = self._judge, bytearray()
        try:
            async with (
                asyncio.timeout(judge.timeout),
                client.chat.completions.with_streaming_response.create(
                    model=str(judge.model),
                    messages=[{"role": "user", "content": question.prompt(explain=judge.explain)}],
                    extra_body=self._fields(question),
                    extra_headers={} if self._key else {"Authorization": openai.Omit()},
                ) as response,
            ):
                async for piece in response.iter_bytes():
                    content += piece
                    if len(content) > LONGEST_BODY:
                        return Reply(fault=f"gave no verdict in its first {LONGEST_BODY:,} bytes", may_pass=True)
        except TimeoutError:
            return Reply(fault=f"gave no answer within {judge.timeout:g} s (judge.timeout)", may_pass=True)
        except openai.APIStatusError as error:
            return self._rejection(error)
        except (openai.APIError, httpx2.HTTPError) as error:  # Its text may hold the request's headers.
            return Reply(fault=f"gave no answer ({type(error).__name__})", may_pass=True)
        return self.read_body(content.decode("utf-8-sig", errors="replace"))

    def _fields(self, question: Question) -> dict[str, Any]:
        judge = self._judge
        fields: dict[str, Any] = {"temperature": 0}
        if "max_tokens" not in judge.options:  # The older name, which some servers need and reasoning models refuse.
            fields["max_completion_tokens"] = judge.max_tokens
        if judge.constrained:
            schema = {"name": "verdict", "strict": True, "schema": question.schema(explain=judge.explain)}
            fields["response_format"] = {"type": "json_schema", "json_schema": schema}
        return {name: value for name, value in (fields | judge.own_fields).items() if value is not None}

    def _rejection(self, error: openai.APIStatusError) -> Reply:
        status, body = error.status_code, error.response.text
        with contextlib.suppress(InvalidHeader, ValueError, OverflowError):
            wait = min(Retry().parse_retry_after(error.response.headers.get("Retry-After", "0")), _LONGEST_WAIT)
            self._not_before = max(self._not_before, time.monotonic() + wait)
        if status == 400 and error.code in _FILTERED:
            return Reply(fault=f"refused to read it: {self._excerpt(body)}", refused=True)
        advice = ""
        if status in (400, 422):
            named = [name for name in self._fields(_TRIAL) if name in body]
            advice = "".join(f" judge.options.{name}=null leaves that field out." for name in named)
        return Reply(
            fault=f"answered {status}: {self._excerpt(body)}{advice}",
            may_pass=status >= 500 or status in _WORTH_RETRYING,
            too_long=status in (400, 413) and bool(_TOO_LONG.search(body)),
        )

    def read_body(self, body: str) -> Reply:
        """A chat completion, as far as it can be read."""
        data: Any = None
        tokens, text, refusal, ending = 0, "", None, None
        with contextlib.suppress(ValueError):
            data = load_json(body)
        with contextlib.suppress(ValueError, LookupError, TypeError, OverflowError):
            tokens = int(data["usage"]["total_tokens"])
        with contextlib.suppress(LookupError, TypeError, AttributeError):
            ending, message = data["choices"][0].get("finish_reason"), data["choices"][0].get("message")
            text, refusal = message.get("content"), message.get("refusal")
        text, tokens = text if isinstance(text, str) else "", tokens if 0 <= tokens < 2**31 else 0
        if refusal or ending == "content_filter":
            return Reply("", tokens, f"refused to read it: {self._excerpt(str(refusal or ending))}", refused=True)
        # A verdict in cut-off thinking is only a draft. One in JSON that was never closed is final.
        if ending == "length" and not _VERDICT_IN_JSON.match(text):
            return Reply("", tokens, "was cut off before its verdict. Raise judge.max_tokens, or have it think less.")
        return Reply(text, tokens) if text else replace(self._no_verdict(body), tokens=tokens)

    def _no_verdict(self, text: str) -> Reply:
        return Reply(fault=f"gave no verdict: {self._excerpt(text)}", may_pass=True)

    def _excerpt(self, text: str) -> str:
        """Return the beginning of a server's message without the API key, which servers quote when they refuse it."""
        return repr((text.replace(self._key, "***") if self._key else text)[:300])


def _http_client(url: str) -> httpx2.AsyncClient:
    """Return a client that trusts the certificates that clusters set for `requests`, and respects NO_PROXY."""
    bundle = next(filter(None, map(os.environ.get, ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"))), None)
    return openai.DefaultAsyncHttpxClient(
        follow_redirects=False,
        trust_env=not proxy_bypass(urlsplit(url).netloc),
        verify=ssl.create_default_context(cafile=bundle) if bundle and url.startswith("https") else True,
    )
