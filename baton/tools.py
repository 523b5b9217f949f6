"""The built-in tools, which `env/tools=` chooses from."""

from components.tools.calculator import calculator
from components.tools.mcp_server import McpServer
from components.tools.python import Python
from components.tools.search import Search

__all__ = ["McpServer", "Python", "Search", "calculator"]
