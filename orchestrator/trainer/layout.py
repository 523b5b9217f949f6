"""Where one process stands among a run's ranks."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

LOOPBACK_INTERFACE = "lo0" if sys.platform == "darwin" else "lo"


@dataclass(frozen=True)
class RankLayout:
    rank: int = 0
    size: int = 1
    local_rank: int = 0
    local_size: int = 1
    """How many ranks share this machine."""
    rendezvous: str | None = None
    """The `file://` URI of a private file through which the ranks meet. None is one process on its own."""


ONE_PROCESS = RankLayout()


def stay_on_loopback(config: Mapping[str, Any]) -> None:
    """Keep the sockets of ranks that share one machine off the network, whatever interface the site names.

    torch's ranks take no secret. NCCL is left alone where it may have to send weights to a server on another machine.
    """
    os.environ["GLOO_SOCKET_IFNAME"] = LOOPBACK_INTERFACE
    if not (config["engine"].get("urls") or config["hardware"].get("server_nodes")):
        os.environ["NCCL_SOCKET_IFNAME"] = LOOPBACK_INTERFACE
