# @package _global_
# gpt-oss-20b with little reasoning, for several GPUs: `plan` says what fits
defaults: [_gpu, _self_]

model:
  path: openai/gpt-oss-20b
  template_args:
    reasoning_effort: low
batch:
  prompts: 128
