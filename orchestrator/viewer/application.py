"""The WSGI application of the rollout page. It serves only the page's files and the runs under the given folders."""

import functools
import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from flask import Flask, Response, abort, request
from werkzeug.middleware.dispatcher import DispatcherMiddleware

from components.errors import BatonError
from orchestrator.console import near
from orchestrator.runs.folder import RunFolder
from orchestrator.viewer import ROLLOUTS
from orchestrator.viewer.index import ORDERS, Query, RolloutIndex

_PAGE_SIZE, _MOST_POINTS, _OPEN_RUNS = 50, 2000, 4
_POLICY = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; frame-ancestors 'none'"


def with_rollout_page(other: Any, roots: Sequence[Path]) -> DispatcherMiddleware:
    """The `other` WSGI application gets all other paths."""
    return DispatcherMiddleware(other, {ROLLOUTS: _application(roots)})


def _application(roots: Sequence[Path]) -> Flask:
    app = Flask(__name__, static_folder=Path(__file__).with_name("page"), static_url_path="")
    index_of = functools.lru_cache(_OPEN_RUNS)(RolloutIndex)
    known: dict[str, RunFolder] = {}

    def chosen_index() -> RolloutIndex:
        if (name := request.args.get("run", "")) not in known:
            known.update(_runs(roots))
        return index_of(known[name].rollouts_file) if name in known else abort(404)

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/runs")
    def runs() -> list[dict[str, Any]]:
        listed = []
        for name, run in _runs(roots).items():
            with suppress(BatonError, OSError, KeyError):
                about = {"status": str(run.status()[0]), "created": run.record()["created"]}
                listed.append({"id": name, "name": str(near(run.path)), **about})
        return sorted(listed, key=lambda run: run["created"], reverse=True)

    @app.get("/groups")
    def groups() -> dict[str, Any]:
        given, index = request.args, chosen_index()
        steps = (given.get(name, type=int) for name in ("first_step", "last_step"))
        rewards = (given.get(name, type=float) for name in ("least_reward", "most_reward"))
        query = Query(*steps, *rewards, *(given.get(name, "") for name in ("task", "stop_reason", "text")))  # type: ignore[arg-type]
        found = index.search(query, given["order"] if given.get("order") in ORDERS else "newest")
        first = _PAGE_SIZE * max(0, given.get("page", 0, type=int))
        return {
            "total": len(found),
            "pages": -(-len(found) // _PAGE_SIZE),
            "groups": [group.summary() for group in found[first : first + _PAGE_SIZE]],
            "stop_reasons": sorted(index.stop_reasons),
            "curve": sorted(
                (each.key[0], each.mean) for each in found[:_MOST_POINTS] if query.task and each.mean is not None
            ),
        }

    @app.get("/episodes")
    def episodes() -> list[dict[str, Any]]:
        return chosen_index().episodes(request.args.get("group", -1, type=int))

    @app.after_request
    def restricted(response: Response) -> Response:
        response.headers.update({"Content-Security-Policy": _POLICY, "Cache-Control": "no-store"})
        return response

    return app


def _runs(roots: Sequence[Path]) -> dict[str, RunFolder]:
    """By a name that says nothing of the path, so that no request can name another file."""
    found: dict[Path, RunFolder] = {}
    for root in roots:
        with suppress(OSError):
            found |= {run.path.resolve(): run for run in RunFolder.find(root) if run.rollouts_file.exists()}
    return {hashlib.sha256(bytes(path)).hexdigest()[:12]: run for path, run in found.items()}
