# vLLM where there is a GPU and vLLM is installed, unless the model reads images; else the native engine
_target_: components.engines.spec.Auto
max_sequences: 256 # decoded at once on each rank
gpu_share: null # if it is vLLM: see engine=vllm, which has more keys
cache_tokens: null # if it is native: see engine=native
