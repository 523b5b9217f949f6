# @package _global_
# Qwen3-14B with thinking off, for hardware=fsdp or LoRA
defaults: [_base, _self_]

model:
  path: Qwen/Qwen3-14B
  template_args:
    enable_thinking: false
  gradient_checkpointing: true
