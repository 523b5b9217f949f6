# The model calls your functions, or Baton's tools, until it answers: env.tools.NAME._target_=my_file.my_function
defaults:
  - _tools
  - _self_

_suggests_:
  sampling.max_tokens: 256

_target_: components.envs.tool_use.ToolUse
