# @package _global_
# Qwen3-32B with thinking off, for hardware=fsdp or LoRA
defaults: [_base, _self_]

model:
  path: Qwen/Qwen3-32B
  template_args:
    enable_thinking: false
  gradient_checkpointing: true
