"""Headless Chromium, in which every request is answered from local pages or not at all."""

import mimetypes
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from components.errors import RunError

ORIGIN = "http://site.invalid"
_NO_CONTENT, _NOT_FOUND = 204, 404
_PROGRAMS = ("chromium-headless-shell", "chromium", "chromium-browser")
"""The first opens an episode's page about three times as fast. Without any of them, playwright's own is used."""
_FLAGS = [
    # Behind the routing below: no name resolves, and no traffic may go round a proxy that does not exist.
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--proxy-server=http://proxy.invalid:9",
    "--proxy-bypass-list=<-loopback>",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--disable-quic",
    "--disable-gpu",
]


class Browser:
    """`site` is a folder, or the HTML of each page by its path. All calls run on one event loop."""

    def __init__(self, site: Path | Mapping[str, str]) -> None:
        self._site = site
        self._playwright: Any = None
        self._chromium: Any = None

    async def launch(self) -> None:
        from playwright.async_api import Error, async_playwright

        self._playwright = await async_playwright().start()
        program = next(filter(None, map(shutil.which, _PROGRAMS)), None)
        try:
            self._chromium = await self._playwright.chromium.launch(executable_path=program, args=_FLAGS)
        except Error as error:
            cause = str(error).partition("\n")[0]
            raise RunError(
                f"Chromium did not start ({cause}). Install it, as with `playwright install chromium`."
            ) from None

    async def new_context(self) -> Any:
        """Tabs with storage of their own."""
        context = await self._chromium.new_context(service_workers="block", accept_downloads=False)
        await context.route("**/*", self._answer)
        await context.route_web_socket("**/*", lambda socket: None)
        return context

    async def close(self) -> None:
        if self._chromium:
            await self._chromium.close()
        if self._playwright:
            await self._playwright.stop()
        self._chromium = self._playwright = None

    async def _answer(self, route: Any) -> None:
        if not route.request.url.startswith(f"{ORIGIN}/"):
            await route.fulfill(status=_NO_CONTENT)  # The browser then stays on its page.
            return
        path = unquote(urlsplit(route.request.url).path)
        name = (f"{path}index.html" if path.endswith("/") else path).lstrip("/")
        if (content := self._content(name)) is None:
            await route.fulfill(status=_NOT_FOUND, content_type="text/html", body="There is no such page.")
        else:
            await route.fulfill(body=content, content_type=mimetypes.guess_type(name)[0] or "application/octet-stream")

    def _content(self, name: str) -> str | bytes | None:
        if not isinstance(self._site, Path):
            return self._site.get(name)
        try:
            file = (self._site / name).resolve()
            return file.read_bytes() if file.is_relative_to(self._site.resolve()) else None
        except (OSError, ValueError):
            return None
