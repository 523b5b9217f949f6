"""From the command line to a checked job, without importing torch."""

from orchestrator.config import resolvers

resolvers.register()
