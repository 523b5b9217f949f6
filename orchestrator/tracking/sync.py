"""Makes one pass over the run folders. MLflow is imported only if something has changed and the store is reachable."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.runs.formats import refuse_newer
from orchestrator.runs.secrets import Secrets
from orchestrator.tracking.sources import find_sources, remember
from orchestrator.tracking.stores import OtherStore, Store

if TYPE_CHECKING:
    from orchestrator.tracking.connection import Connection


def mirror_once(roots: Sequence[Path]) -> str:
    """Mirrors every folder that can be mirrored, and returns a message for the first problem, or an empty string."""
    problems: list[str] = []
    connections: dict[Store, Connection] = {}
    down: set[Store] = set()
    for source in find_sources(roots):
        try:
            if source.is_mirrored():
                continue
            refuse_newer(source.path)
            store = source.store()
            remember(source)
        except OtherStore as error:
            problems.append(f"{source.path} is left alone: {error}")
            continue
        except Exception as error:
            problems.append(f"{source.path} cannot be read ({_cause(error)})")
            continue
        if store in down:
            continue
        try:
            if store not in connections:
                connections[store] = _connect(store)
        except Exception as error:
            problems.append(f"{store} cannot be reached ({_cause(error, store)})")
            down.add(store)
            continue
        try:
            from orchestrator.tracking.mirror import mirror

            mirror(source, connections[store])
        except Exception as error:
            problems.append(f"{source.path} was not written to {store} ({_cause(error, store)})")
            del connections[store]  # If the store is at fault, the next folder finds that out for all the rest.
    return problems[0] if problems else ""


def _connect(store: Store) -> "Connection":
    store.check_answers()
    from orchestrator.tracking.connection import Connection

    return Connection(store)


def _cause(error: Exception, store: Store | None = None) -> str:
    text = Secrets({"uri": store.uri} if store else {}).hide(str(error) or type(error).__name__)
    return " ".join(text.split())[:200].rstrip(".")
