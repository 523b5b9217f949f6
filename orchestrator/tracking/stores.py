"""Chooses the MLflow tracking store that a run is mirrored to. Nothing here imports MLflow."""

import os
import ssl
import urllib.error
import urllib.request
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from components.errors import ConfigError, RunError
from orchestrator.runs.folder import OUTPUTS
from orchestrator.runs.secrets import MASK, hide_in_urls

OWN_FILE = OUTPUTS / "mlflow.db"
"""A project's own store, below its working folder."""

_LOGINS = ("MLFLOW_TRACKING_TOKEN", "MLFLOW_TRACKING_PASSWORD")
_SQLITE = "sqlite:///"
_DATABASES = ("sqlite", "postgresql", "mysql", "mssql")
_USER_VERSION = slice(60, 64)
"""The bytes of a SQLite header that are left to applications. A store that Baton makes has a random number there."""


class OtherStore(RunError):
    """A run's store needs a login that the environment does not hold now."""


def set_mlflow_environment() -> None:
    """Sets MLflow's variables. Call it before importing MLflow, which starts its telemetry on import."""
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    # A pooled connection would go on using a SQLite file that has been deleted.
    os.environ["MLFLOW_SQLALCHEMYSTORE_POOLCLASS"] = "NullPool"
    # MLflow's own retries last for minutes. The next pass is the retry.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "10")


@dataclass(frozen=True, repr=False)
class Store:
    uri: str

    @classmethod
    def choose(cls, configured: str | None = None) -> "Store":
        uri = configured or os.environ.get("MLFLOW_TRACKING_URI") or f"{_SQLITE}{OWN_FILE}"
        if uri.startswith(_SQLITE):
            uri = f"{_SQLITE}{Path(uri.removeprefix(_SQLITE)).absolute()}"
        return cls(uri.rstrip("/"))

    @classmethod
    def of_project(cls, project: Path, configured: str | None = None) -> "Store":
        """Returns the configured store or the project's own, ignoring the environment.

        SQLite paths start at `project`.
        """
        uri = configured or f"{_SQLITE}{OWN_FILE}"
        return cls(f"{_SQLITE}{project / uri.removeprefix(_SQLITE)}" if uri.startswith(_SQLITE) else uri.rstrip("/"))

    @classmethod
    def remembered(cls, uri: str) -> "Store":
        """Returns the store of a recorded URI, and raises if the environment's credentials are for another store."""
        named = cls.choose()
        if hide_in_urls(named.uri) == uri:
            return named
        has_login = any(name.startswith(_LOGINS) for name in os.environ) and "MLFLOW_TRACKING_URI" in os.environ
        if not uri.startswith(_SQLITE) and (MASK in uri or has_login):
            raise OtherStore(f"it belongs to {uri}, which MLFLOW_TRACKING_URI does not name now")
        return cls(uri)

    def __repr__(self) -> str:
        return hide_in_urls(str(self.file or self.uri))

    @property
    def file(self) -> Path | None:
        return Path(self.uri.removeprefix(_SQLITE)) if self.uri.startswith(_SQLITE) else None

    @property
    def is_server(self) -> bool:
        return self.uri.startswith(("http://", "https://"))

    @property
    def artifacts(self) -> Path | None:
        """The folder for artifacts, or None for a server, which chooses its own. MLflow's default is `./mlruns`."""
        if not self.uri.startswith(_DATABASES):
            return None
        return (self.file.parent if self.file else OUTPUTS.absolute()) / "mlflow-artifacts"

    def identity(self) -> str:
        """Returns an id of the store, which changes when a SQLite file is deleted and created again."""
        if self.file is None:
            return str(self)
        try:
            with self.file.open("rb", buffering=0) as file:
                return f"{self} {file.read(100)[_USER_VERSION].hex()}"
        except OSError:
            return f"{self} missing"

    def check_answers(self, timeout: float = 3.0) -> None:
        """Raises if the server is down or does not answer, in less time than importing MLflow takes."""
        address = urlsplit(self.uri)
        if address.scheme in ("", "file") and not self.uri.startswith("databricks"):
            raise ConfigError("a tracking URI looks like sqlite:///PATH/mlflow.db or http://HOST:PORT")
        if not self.is_server:
            return
        try:  # urllib reads the proxy variables as MLflow's client does, and httpx does not.
            url = f"{address.scheme}://{address.netloc.rpartition('@')[2]}{address.path}/health"
            urllib.request.urlopen(url, timeout=timeout).close()
        except (urllib.error.HTTPError, ssl.SSLError):
            pass  # It answered. Logins and certificates are for MLflow to settle.
        except urllib.error.URLError as error:
            if not isinstance(error.reason, ssl.SSLError):
                raise ConnectionError(str(error.reason)) from None
