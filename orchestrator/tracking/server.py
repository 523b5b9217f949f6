"""MLflow's UI in one process: `python -m orchestrator.tracking.server SOCKET HOST DIR...`.

It shows the store in MLFLOW_TRACKING_URI, and the rollouts of the runs in the folders.

`mlflow ui` starts a tree of workers and job runners, which outlives a SIGKILL. This serves the same application on a
socket that the parent has bound. Its one line of output is empty when it is ready, or else says why it is not.
"""

import json
import os
import socket
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil

from components.utils.processes import die_with_parent
from orchestrator.runs.secrets import Secrets
from orchestrator.tracking.login import SECRET_VARIABLE, Login
from orchestrator.tracking.stores import Store
from orchestrator.tracking.views import saved_view

if TYPE_CHECKING:
    from flask import Flask

    from orchestrator.tracking.connection import Connection

_OPEN_STUDIES = 3


def main(descriptor: int, host: str, roots: list[Path]) -> None:
    die_with_parent(started_by_main_thread=True)
    answer = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    store, secret = Store.choose(), os.environ.pop(SECRET_VARIABLE)
    with socket.socket(fileno=os.dup(descriptor)) as listener:
        address, port = listener.getsockname()[:2]
    # MLflow refuses requests under any name that it has not been given, against DNS rebinding.
    sites = [f"[{name}]:{port}" if ":" in name else f"{name}:{port}" for name in _names(host, address)]
    hosts = ["localhost:*", "127.0.0.1:*", *(site.replace("[", "[[]") for site in sites)]  # A tunnel has its own port.
    os.environ.setdefault("MLFLOW_SERVER_ALLOWED_HOSTS", ",".join(hosts))
    os.environ.setdefault("MLFLOW_SERVER_CORS_ALLOWED_ORIGINS", ",".join(f"http://{site}" for site in sites))
    os.environ["_MLFLOW_SERVER_FILE_STORE"] = store.uri
    os.environ["_MLFLOW_SERVER_ARTIFACT_ROOT"] = str(store.artifacts)
    os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    os.environ["MLFLOW_ENABLE_AI_GATEWAY"] = "false"
    os.environ["MLFLOW_MODEL_CATALOG_URI"] = ""  # Otherwise fetched from the internet.
    try:
        store.check_answers()
        from orchestrator.tracking.connection import Connection

        connection = Connection(store)  # Left to the server, creating the store would race with the mirror.
        from mlflow.server import app
        from werkzeug.serving import make_server

        from orchestrator.viewer.application import with_rollout_page

        _add_default_view(app, connection)
        server = make_server(
            address, port, Login(with_rollout_page(app, roots), secret, port), threaded=True, fd=descriptor
        )
    except Exception as error:
        print(" ".join(Secrets({"uri": store.uri}).hide(str(error) or repr(error)).split()), file=answer)
        return
    print(file=answer)
    server.serve_forever()


def _add_default_view(app: "Flask", connection: "Connection") -> None:
    """Adds `first_visit.js` to MLflow's front page, so that the UI opens with Baton's columns and charts."""
    from flask import Response, request

    page = Path(app.static_folder or "", "index.html").read_text(encoding="utf-8")
    script = Path(__file__).with_name("first_visit.js").read_text(encoding="utf-8")

    @app.before_request
    def front_page() -> Response | None:
        if request.path != "/":
            return None
        data = json.dumps(_experiments(connection)).replace("<", "\\u003c")
        text = page.replace("<head>", f"<head><script>{{\n{script}\nprepare({data});\n}}</script>", 1)
        return Response(text, mimetype="text/html", headers={"Cache-Control": "no-store"})


def _experiments(connection: "Connection") -> list[dict[str, Any]]:
    """Returns the experiments that Baton has written to, newest first."""
    found = []
    for experiment in connection.client.search_experiments():
        if view := saved_view(experiment.tags):
            key = experiment.experiment_id
            studies = connection.client.search_runs([key], "tags.kind != 'run'", max_results=_OPEN_STUDIES)
            ids = [study.info.run_id for study in studies]
            found.append({"id": key, "created": experiment.creation_time, "view": view, "studies": ids})
    return found


def _names(host: str, address: str) -> list[str]:
    if address not in ("0.0.0.0", "::"):
        return [host, address]
    addresses = (entry for entries in psutil.net_if_addrs().values() for entry in entries)
    own = [entry.address for entry in addresses if entry.family in (socket.AF_INET, socket.AF_INET6)]
    return [socket.gethostname(), socket.getfqdn(), "::1", *own]


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2], list(map(Path, sys.argv[3:])))
