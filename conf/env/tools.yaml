# The model calls your functions, or Baton's tools, until it answers: env.tools.NAME._target_=my_file.my_function
# suggests: sampling.max_tokens=256
defaults: [_tools, _self_]

_target_: components.envs.tool_use.ToolUse
