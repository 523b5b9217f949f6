# @package _global_
model:
  path: ??? # a hub id, a folder, or another run's folder or checkpoint
  revision: null # of a hub id
  system_prompt: null # added to prompts that have none
  chat_template: auto # auto (the model's own, if it has one), none (prompts as they are), or a Jinja file
  template_args: {} # such as {enable_thinking: false} for Qwen3
  max_prompt_tokens: 2048 # longer prompts are left out and reported, never cut
  gradient_checkpointing: false # less memory, for a third more computation
  routing_replay: true # a mixture of experts is updated with the experts that sampled each token
  trust_remote_code: false
  lora:
    rank: 0 # 0 trains all weights
    alpha: null # null is twice the LoRA rank
    targets: all-linear # or a list of module names
  vision: # of a model that reads images
    train: false # true also trains the vision tower and its connector, or gives them adapters
    processor: {} # settings of the model's image processor, such as {do_image_splitting: false}
