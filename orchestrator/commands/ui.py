"""`ui`: the MLflow UI on this project's store, and the rollout page."""

import argparse
import errno
import ipaddress
import logging
import secrets
import signal
import socket
import subprocess
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from components.errors import BatonError, ConfigError, RunError
from components.utils.processes import start_module
from orchestrator.console import command_line, console, warn
from orchestrator.runs.formats import refuse_newer
from orchestrator.runs.provenance import named_store
from orchestrator.tracking.login import LOGIN, SECRET_VARIABLE, Login
from orchestrator.tracking.process import MirrorProcess
from orchestrator.tracking.progress import Progress
from orchestrator.tracking.sources import Run, find_sources, project_roots
from orchestrator.tracking.stores import Store
from orchestrator.tracking.views import runs_link
from orchestrator.viewer import ROLLOUTS

_FIRST_PASS_WAIT = 30.0
_REMOTE_WAIT = 600.0
_ABOUT_THE_LINK = "A link logs in whoever has it. Ctrl-C closes the UI."


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog=command_line("ui"), description="Open this project's runs in MLflow.")
    parser.add_argument("folders", nargs="*", type=Path, metavar="DIR", help="more runs, grids or studies to show")
    parser.add_argument("--port", type=int, default=5000, help="0 takes any free one (default: 5000)")
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: this machine only)")
    adopting = "send the runs in DIR to the store that is named now, in place of the one that they began with"
    parser.add_argument("--adopt", action="store_true", help=adopting)
    parser.add_argument("--rollouts", action="store_true", help="serve only the rollout page, without MLflow")
    options = parser.parse_intermixed_args(arguments)
    for folder in options.folders:
        refuse_newer(folder)
        if not find_sources([folder]):
            raise RunError(f"{folder} holds no run. Give the folder of a run, a grid or a study.")

    if options.adopt:
        _adopt(options.folders)
    roots = [*options.folders, *project_roots()]
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt):
            if options.rollouts:
                _serve_rollouts(options.folders or roots, options.host, options.port)
                return 0
            runs = _tracked_runs(options.folders or roots)
            if (store := _store_to_show(runs)).artifacts is None:
                return _point_at_server(store, roots, runs)
            _serve(store, roots, runs, options.host, options.port)
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0


def _adopt(folders: list[Path]) -> None:
    if not folders:
        raise ConfigError("--adopt needs the folders of the runs that are to change their store.")
    for source in find_sources(folders):
        if isinstance(source, Run):
            source.folder.update(tracking_store=named_store())


def _tracked_runs(roots: list[Path]) -> list[Run]:
    """Returns the tracked runs, newest first. One that cannot be read is skipped, and the mirror reports it."""
    dated = []
    for source in find_sources(roots):
        with suppress(BatonError, OSError, KeyError):
            if isinstance(source, Run) and source.is_tracked() and source.store():
                dated.append((source.folder.record()["created"], source))
    return [run for _, run in sorted(dated, key=lambda pair: pair[0], reverse=True)]


def _store_to_show(runs: list[Run]) -> Store:
    counts = Counter(run.store() for run in runs)
    store = Store.choose() if not runs or Store.choose() in counts else runs[0].store()
    for other, count in counts.items():
        if other != store:
            console().print(f"{count} of the {len(runs)} runs belong to {other}.")
    return store


def _point_at_server(store: Store, roots: list[Path], runs: list[Run]) -> int:
    try:
        store.check_answers()
    except (OSError, ValueError) as error:
        raise RunError(f"{store} cannot be reached ({error}). Check tracking.uri and MLFLOW_TRACKING_URI.") from None
    console().print(f"The store is remote, at {store}, and has its own UI. Catching it up.")
    mirror = MirrorProcess(roots, follow=False)
    mirror.finish(_REMOTE_WAIT)
    if store.is_server:
        console().print(f"Open {_link(str(store).replace('***@', ''), store, runs)}")
    console().print(f"`{command_line('ui', '--rollouts')}` serves the rollout page.")
    return int(mirror.has_warned)


def _serve_rollouts(roots: list[Path], host: str, port: int) -> None:
    from werkzeug.exceptions import NotFound
    from werkzeug.serving import make_server

    from orchestrator.viewer.application import with_rollout_page

    logging.getLogger("werkzeug").setLevel(logging.ERROR)  # It would log the link's secret.
    with _listen(host, port) as listener:
        address, port = listener.getsockname()[:2]
        secret = secrets.token_urlsafe(24)
        application = Login(with_rollout_page(NotFound(), roots), secret, port)
        with make_server(address, port, application, threaded=True, fd=listener.fileno()) as server:
            console().print(f"Open {_site(listener, host)}{ROLLOUTS}/?{LOGIN}={secret}\n{_ABOUT_THE_LINK}")
            server.serve_forever()


def _site(listener: socket.socket, host: str) -> str:
    address, port = listener.getsockname()[:2]
    if not ipaddress.ip_address(address).is_loopback:
        warn("The link's secret and the runs cross the network unencrypted. An SSH tunnel is safer than --host.")
    name = socket.gethostname() if ipaddress.ip_address(address).is_unspecified else host
    return f"http://[{name}]:{port}" if ":" in name else f"http://{name}:{port}"


def _serve(store: Store, roots: list[Path], runs: list[Run], host: str, port: int) -> None:
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(host, port))
        site, secret = _site(listener, host), secrets.token_urlsafe(24)
        console().print(f"Starting MLflow on {store}.")
        mirror = MirrorProcess(roots, follow=True)
        stack.callback(mirror.kill)
        server = stack.enter_context(_server(store, listener, host, secret, roots))
        if not mirror.first_pass.wait(_FIRST_PASS_WAIT):
            console().print("More runs will appear as they are mirrored.")
        if not runs:
            console().print("There are no runs yet. They appear here as they start.")
        page = _link(site, store, runs).removeprefix(site).removeprefix("/")
        console().print(f"Open {site}/?{LOGIN}={secret}{page}")
        console().print(f"Rollouts: {site}{ROLLOUTS}/?{LOGIN}={secret}\n{_ABOUT_THE_LINK}")
        raise RunError(f"MLflow's server ended with code {server.wait()}. Start it again with `{command_line('ui')}`.")


def _listen(host: str, port: int) -> socket.socket:
    """Binds the server's socket in this process, so that a port in use is reported before anything starts."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            other = command_line("ui", "--port", str(port + 1))
            raise RunError(f"Port {port} is taken, perhaps by a UI that is still open. Try `{other}`.") from None
        raise ConfigError(f"Cannot listen on {host}:{port} ({error}). Check --host and --port.") from None


@contextmanager
def _server(
    store: Store, listener: socket.socket, host: str, secret: str, roots: list[Path]
) -> Iterator[subprocess.Popen[str]]:
    server = start_module(
        "orchestrator.tracking.server",
        str(listener.fileno()),
        host,
        *map(str, roots),
        environment={"MLFLOW_TRACKING_URI": store.uri, SECRET_VARIABLE: secret},  # Others can read arguments.
        pass_fds=[listener.fileno()],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        process_group=0,
    )
    with server:
        try:
            answer = server.stdout.readline()  # type: ignore[union-attr]
            if answer != "\n":
                fix = " Move that file away, and the runs are mirrored to a new one." if store.file else ""
                raise RunError(f"MLflow cannot open {store} ({answer.strip() or 'its server ended'}).{fix}")
            yield server
        finally:
            server.kill()


def _link(site: str, store: Store, runs: list[Run]) -> str:
    """Returns the link to the runs table of the newest run's experiment."""
    identity = store.identity()
    mirrored = (progress for run in runs if (progress := Progress.load(run.path)).store == identity)
    newest = next(mirrored, None)
    return runs_link(site, newest.experiment_id, is_remote=store.is_server) if newest else site
