# The tools of an MCP server: add env.tools.mcp.command=COMMAND or env.tools.mcp.url=URL
mcp:
  _target_: components.tools.mcp_server.McpServer
  command: null # starts a server that speaks over stdio
  variables: [] # the names of the environment variables that the command gets, besides PATH, HOME and the like
  url: null # of a server that speaks streamable HTTP
  api_key_env: null # the name of the variable that holds its bearer token
  only: null # the names of the tools to offer; null offers all
  timeout: 30.0 # seconds for one call
  start_timeout: 60.0
