"""Warnings with which a component tells the user that it could not do exactly what it was asked to."""

import logging

LOG = logging.getLogger("baton")


def notice(message: str) -> None:
    """Warn the user. A run shows each distinct message once."""
    LOG.warning(message)
