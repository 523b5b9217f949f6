# vLLM servers on GPUs of their own, which generate while the trainer computes
_target_: components.engines.vllm.spec.VllmServer
max_sequences: 256 # decoded at once by each server
gpu_share: 0.85 # of each of a server's GPUs
tensor_parallel: 1 # GPUs per server
merge_lora: false # true sends merged weights in place of the adapter
options: {} # more of vLLM's engine arguments, such as {enforce_eager: true}
servers: null # on each machine; null fills the GPUs that no rank uses, and is 1 on a CPU
urls: [] # servers that you run yourself; Baton then starts none
transfer: auto # of the weights: nccl or files; auto is nccl on GPUs
weights_dir: null # where weight files go; null is a temporary folder, which other machines cannot read
timeout: 900 # seconds that a server may take to start or to load weights
