# JSON that fits a schema
defaults:
  - _self_
  - override /data@_global_.data: json_records

_target_: components.rewards.json_schema.JsonSchema
schema: null # for the rows that have none
match_answer: true
