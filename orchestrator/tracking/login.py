"""Authenticates requests to the UI with a secret, since every user of a shared machine can reach loopback."""

import hmac
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

LOGIN = "login"
"""The link's query parameter that holds the secret."""
SECRET_VARIABLE = "BATON_UI_SECRET"


class Login:
    """WSGI middleware that accepts the secret in the link, in the cookie that the link sets, or as a bearer token."""

    def __init__(self, application: "WSGIApplication", secret: str, port: int) -> None:
        self._application, self._secret = application, secret
        self._cookie = f"baton_ui_{port}"  # A browser shares cookies between ports, and several UIs may be open.

    def __call__(self, environ: "WSGIEnvironment", start_response: "StartResponse") -> Iterable[bytes]:
        from werkzeug.http import dump_cookie
        from werkzeug.wrappers import Request, Response

        request = Request(environ, shallow=True)
        if self._is_secret(request.args.get(LOGIN)):
            cookie = dump_cookie(self._cookie, self._secret, httponly=True, samesite="Strict")

            def logging_in(status: str, headers: list[tuple[str, str]], error: Any = None, /) -> Any:
                return start_response(status, [*headers, ("Set-Cookie", cookie)], error)

            return self._application(environ, logging_in)
        # A page on another port of this machine counts as the same site, so the browser sends the cookie for it too.
        is_own_page = request.headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin")
        is_own_page = is_own_page and request.headers.get("Origin") in (None, request.host_url.rstrip("/"))
        bearer = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if self._is_secret(bearer) or (is_own_page and self._is_secret(request.cookies.get(self._cookie))):
            return self._application(environ, start_response)
        refusal = Response("Open the link that the `ui` command has printed. It logs you in.\n", 401)
        return refusal(environ, start_response)

    def _is_secret(self, given: str | None) -> bool:
        return hmac.compare_digest((given or "").encode(errors="replace"), self._secret.encode())
