accelerator: auto # auto, cpu or gpu
devices: null # ranks per machine; null is every GPU, or without one 1 process (2 under ddp or fsdp)
strategy: auto # auto, ddp or fsdp; auto is ddp where there are several ranks
replicas: 1 # HSDP: sharded copies of the model, such as one on each node. Above 1 it implies fsdp
context_parallel: 1 # ranks that share each micro-batch, each computing a part of its tokens
offload: false # CPU offload: keep weights, gradients and optimiser state in main memory, and bring each block to the GPU in turn
precision: auto # of the computation; auto is bfloat16 where the processor has it, else float32
threads: null # per rank; null divides the cores among the ranks
parallel: null # runs of a grid or study at once; null is what the cores, the GPUs or the study allow
