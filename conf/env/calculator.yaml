# Products of three-digit numbers, with a calculator between tags
defaults:
  - _tools
  - _self_
  - override tools: [calculator]
  - override /data@_global_.data: products

_target_: components.envs.tool_use.ToolUse
format: tags
examples:
  - ["What is 412 * 57?", "<calculator>412 * 57</calculator><result>23484</result> The answer is 23484."]
  - ["What is 9051 - 768?", "<calculator>9051 - 768</calculator><result>8283</result> The answer is 8283."]
