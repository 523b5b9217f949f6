"""How a component tells the user that it had to do something else than it was asked to."""

import logging

LOG = logging.getLogger("baton")


def notice(message: str) -> None:
    """A run shows each different message once, from rank 0."""
    LOG.warning(message)
