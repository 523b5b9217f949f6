# SQL that gives the right rows, with partial credit
# paper: Pourreza et al. 2025, arXiv 2503.23157
# checked: a third party's notes
# deviation: The judge is optional. Schema items are the names of tables and columns that a query mentions, and the format is one SQL block.
# deviation: Rows are compared as a multiset, and in order where the reference sorts them.
defaults:
  - _self_
  - _judge@judge
  - _sandbox@sandbox
  - override /data@_global_.data: sql

_target_: components.rewards.sql.SqlPartial
database_dir: null # where the rows' databases are
judge: {} # its keys are in reward/_judge.yaml
sandbox: {} # its keys are in reward/_sandbox.yaml
