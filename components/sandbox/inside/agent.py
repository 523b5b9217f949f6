"""Runs an agent's command. The sandbox has no network, so its loopback port is relayed to the endpoint's socket."""

import asyncio
import contextlib
import functools
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

_NOT_FOUND = 127


def answer(message: dict[str, Any], settings: dict[str, Any]) -> Iterator[Any]:
    yield asyncio.run(_run(message, settings))


async def _run(message: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    if settings["contained"]:
        port = urlsplit(message["variables"]["OPENAI_BASE_URL"]).port
        await asyncio.start_server(functools.partial(_relay, message["socket"]), "127.0.0.1", port)
        for entry in Path(message["folder"]).glob("*"):  # The working folder stays one that it can write to.
            Path(entry.name).symlink_to(entry)
    else:
        os.chdir(message["folder"])
    # Each of glibc's arenas reserves 64 MB, which the limit on memory would count.
    variables, pipe = os.environ | {"MALLOC_ARENA_MAX": "2"} | message["variables"], asyncio.subprocess.PIPE
    try:
        process = await asyncio.create_subprocess_exec(*message["words"], env=variables, stdin=pipe, stdout=pipe)
    except (OSError, ValueError) as error:
        print(error, file=sys.stderr, flush=True)
        return {"code": _NOT_FOUND}
    assert process.stdin and process.stdout
    process.stdin.write(message["input"].encode())
    process.stdin.close()
    try:
        await process.stdout.readexactly((settings["output_kb"] << 10) + 1)
    except asyncio.IncompleteReadError as ended:
        return {"code": await process.wait(), "output": ended.partial.decode(errors="replace")}
    process.kill()
    print(f"it printed more than {settings['output_kb']} kB", file=sys.stderr, flush=True)
    return {"code": 1}


async def _relay(socket: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    theirs = await asyncio.open_unix_connection(socket)
    with contextlib.suppress(asyncio.CancelledError):
        await asyncio.gather(_copy(reader, theirs[1]), _copy(theirs[0], writer))


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.closing(writer), contextlib.suppress(OSError):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()
