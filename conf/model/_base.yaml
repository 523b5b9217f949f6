# @package _global_
model:
  path: ??? # a hub id, a folder, or another run's folder or checkpoint
  revision: null # of a hub id
  system_prompt: null # added to prompts that have none
  chat_template: auto # auto (the model's own, if it has one), none (prompts as they are), or a Jinja file
  prompt_format: null # for a base model, in place of a chat template, such as "Question: {prompt}\nAnswer:"
  template_args: {} # such as {enable_thinking: false} for Qwen3
  max_prompt_tokens: 2048 # longer prompts are left out and reported, never cut
  gradient_checkpointing: false # less memory, for a third more computation
  routing_replay: true # a mixture of experts is updated with the experts that sampled each token
  trust_remote_code: false
  quantize: null # nf4 keeps the frozen weights under LoRA in 4 bits
  lora:
    rank: 0 # 0 trains all weights
    alpha: null # null is twice the LoRA rank
    targets: all-linear # the linear layers and the experts, without routers and head; or a list of module names
    rslora: false # scale the adapter by alpha / sqrt(rank) instead of alpha / rank
    dora: false # also train the norm of each row of an adapted matrix; leaves out the experts
    modules_to_save: [] # layers that are trained whole beside the adapter, such as [embed_tokens, lm_head]
  vision: # of a model that reads images
    train: false # true also trains the vision tower and its connector, or gives them adapters
    processor: {} # settings of the model's image processor, such as {do_image_splitting: false}
