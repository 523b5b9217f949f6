# A SLURM job for each run: one GPU on the default partition, unless site/slurm.yaml says more
defaults:
  - _base
  - _self_
  - optional /site@_here_: slurm

_target_: orchestrator.cluster.settings.Slurm
nodes: 1 # with ranks
server_nodes: 0 # further nodes, all of whose GPUs go to engine=vllm_server
devices: 1 # GPUs per node, a rank on each; with accelerator=cpu, ranks and no GPU
gpu_type: null # such as h100
cpus: 4 # per rank
memory: null # per node, such as 64G
time: null # such as 90m, 12h or 2d. A job that runs out of it saves and queues again
partition: null
account: null
qos: null
constraint: null
setup: [] # shell lines that come first, such as "module load cuda"
image: null # an Apptainer image that has Baton's dependencies
image_options: [] # for `apptainer exec`, such as [--bind, /scratch]
python: null # null is this one, or in an image its python3
sbatch: {} # any other option, such as {mail-type: FAIL, exclusive: true}; null takes one out
time_to_save: null # seconds before the time limit at which a run stops and saves; null is 120 plus twice the estimate of a save
retries: 3 # further attempts after one that saved nothing new
poll: 30 # seconds between two calls of squeue while nothing happens
detach: false # hand the driver to a small job, and return at once
driver: {} # sbatch options for that job, such as {partition: cpu}
dry_run: false # print the job script, and submit nothing
