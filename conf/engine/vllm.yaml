# vLLM in the trainer's process, asleep while the trainer updates
_target_: components.engines.vllm.spec.Vllm
max_sequences: 256 # decoded at once by each engine
gpu_share: null # of each GPU's memory, for vLLM's weights and cache while it is awake; null is what the trainer leaves
tensor_parallel: 1 # ranks that share one engine
merge_lora: false # true sends merged weights in place of the adapter
options: {} # more of vLLM's engine arguments, such as {enforce_eager: true}
