# @package _global_
# Qwen2.5-32B-Instruct, for hardware=fsdp or LoRA
defaults: [_base, _self_]

model:
  path: Qwen/Qwen2.5-32B-Instruct
  gradient_checkpointing: true
