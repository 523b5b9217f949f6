# @package _global_
# What a bare model.path gets: no model's tuning
defaults: [_base, _self_]
