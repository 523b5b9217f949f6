# @package _global_
# SmolLM2-135M-Instruct: trains on a laptop's CPU
defaults: [_base, _self_]

model:
  path: HuggingFaceTB/SmolLM2-135M-Instruct
steps: 40
optim:
  lr: ${if:${model.lora.rank},2.0e-4,2.0e-5} # LoRA needs ten times the learning rate of full fine-tuning
