# vLLM where there is a GPU and vLLM is installed, unless the model reads images; else the native engine
_target_: components.engines.spec.Auto
max_sequences: 256 # decoded at once on each rank; lower it if generation runs out of memory
gpu_share: 0.3 # of each GPU's memory, if it is vLLM; engine=vllm has more keys
