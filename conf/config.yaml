# Later entries win, so a preset may set the keys below, or override the choice of an earlier group.
# The command line wins over all. docs/configuration.md says how to add configs of your own.
defaults:
  - _self_
  - model: smollm2-135m
  - data: arithmetic
  - filter: []
  - reward: math
  - verifier: auto
  - shaper: []
  - curriculum: uniform
  - guidance: none
  - rollout: group
  - algo: grpo
  - env: none
  - engine: auto
  - decoder: none
  - optimizer: adamw
  - hardware: auto
  - callbacks: []
  - logger: []

steps: 100 # rollout-and-update steps
token_budget: null # also end once this many tokens have been generated, discarded ones included
seed: 0 # the random seed of everything but the data splits
run_dir: null # a new folder under outputs/ by default; the same command with the same run_dir resumes
shaper: {} # by name, in order; choose with shaper=[a,b]
filter: {} # by name, in order; choose with filter=[a,b]
callbacks: {} # Lightning callbacks, by name; choose with callbacks=[early_stopping]
logger: {} # Lightning loggers beside MLflow, by name; choose with logger=[wandb,tensorboard]
models: {} # further models by name, trained or frozen, as in models.NAME.path=MODEL; see docs/roles.md
watch: null # a second reward that is logged and not trained on, such as watch=math

batch:
  prompts: 8 # per step, over all devices
  samples: 8 # per prompt
  updates: 1 # optimiser steps per batch, each on its own share of it
  epochs: 1 # passes over each batch, each of `updates` optimiser steps
  max_tokens: null # tokens per micro-batch: changes memory, never the result; null is the longest prompt plus 512 on a CPU, 8192 on a GPU

sampling:
  max_tokens: 256 # the longest response; in a dialogue, all of the policy's turns together
  temperature: 1.0
  top_p: 1.0 # nucleus sampling; the trainer normalises over the same tokens. It needs the native engine
  top_k: null # likewise
  stop: [] # strings that end a response, in evaluation too

episode: # limits of a dialogue with an environment
  max_turns: 8 # replies of one player
  max_turn_tokens: null # a reply that reaches this many goes to the environment as it is
  max_tokens: null # replies and observations together; null is 2048, or sampling.max_tokens or eval.max_tokens if larger
  max_observation_tokens: 1024 # a longer observation ends the episode
  timeout: 300.0 # seconds that one episode may wait for its environment in all
  max_open: 256 # environments that are open at the same time, for each rank
  patience: 1.0 # seconds for which generation waits for slow environments, which makes a run repeatable; null always waits
  history: append # or template: each turn reads the dialogue as the chat template rewrites it

optim: # of whichever optimiser is chosen, such as with optimizer=muon
  lr: 1.0e-6 # the learning rate
  betas: [0.9, 0.999]
  eps: 1.0e-8
  weight_decay: 0.0 # not applied to biases and norms
  warmup: 0 # steps of learning-rate warm-up
  schedule: constant # constant, linear or cosine
  final_lr_share: 0.0 # where linear and cosine end, as a share of lr
  max_grad_norm: 1.0 # null turns gradient clipping off

eval:
  every: 10 # steps; 0 turns evaluation off
  problems: 200 # at most this many problems of the split; null takes all
  samples: 1 # per problem
  max_tokens: null # null follows sampling.max_tokens
  temperature: 1.0 # 0 is greedy
  top_p: 1.0
  top_k: null
  split: auto # for the `eval` command: auto, test, validation, train or all
  test: false # also score the test split, once, after the last step
  generate: true # false measures only the held-out loss of a run on given responses
  keep: null # for the `eval` command: write the correct or the best samples to samples.jsonl, to be trained on
  profile: false # for the `eval` command: also write the tasks to profile.jsonl, with their pass rates
  kl: false # also measure the KL to the starting model, which is kept in memory for that
  sets: {} # further data to evaluate on, as in eval.sets.NAME=PRESET or eval.sets.NAME=FILE

checkpoint:
  every: 10 # steps; 0 saves only at the end and at a stop
  keep_last: 2 # older checkpoints are deleted
  keep_best: true # also keep the checkpoint with the highest eval/pass_at_1
  dir: null # another folder for checkpoints, such as a scratch disk

log:
  rollouts: 64 # episodes per step in rollouts.jsonl, rounded up to whole groups; null keeps all
  tokens: true # also keep their tokens with the log-probabilities, for the rollout page of `ui`

guard: # a run fails when one of these faults lasts for `patience` steps in a row
  patience: 3
  max_gap: null # the limit of policy/gap, the sampler-trainer mismatch; null is 0.01 in float32 and 0.2 in bfloat16
  max_unscored: 0.5 # the share of a step's episodes that could not be scored
  max_idle: 20 # steps in a row in which the curriculum and the filters leave nothing to train on
  max_score_time: 3600.0 # seconds for one batch, after which a reward counts as hung and the run fails at once; null waits
  check_reward: 4 # before training, try the reward on the reference and on trivial reward hacks for this many tasks; 0 skips it
  check_engine: true # before any result, compare a few of the engine's log-probabilities with the trainer's
  check_memory: true # refuse a run that `plan` says cannot fit this machine; false tries it anyway

fast_path: # each optimisation changes time and memory, and the result only by rounding
  enabled: true # false turns all of them off
  cpu_kernels: true # on a CPU, attention, norms, softmaxes and decoding's products use C++ kernels, compiled once with g++
  shared_prompts: true # native engine: a prompt is computed once for all its responses
  paged_cache: true # native engine: the KV cache is paged, and a shared prompt is stored and read once
  mixed_lengths: true # native engine without a paged cache: prompts of different lengths are padded into one batch
  shared_responses: true # native engine on a CPU: a prefix that several responses share is computed once
  fused_projections: true # native engine: linear layers with the same input are fused into one matrix multiplication
  continuous_batching: true # native engine: waiting requests take the places of finished ones
  kept_turns: true # native engine: a dialogue's KV cache is kept from one turn to the next
  cuda_graphs: true # native engine on a GPU: each decoding step is captured and replayed as a CUDA graph
  skip_zero_advantage: true # episodes without a gradient are not computed
  packing: true # in the update, a micro-batch is one row without padding
  shared_prefixes: true # in the update, a prefix that several episodes share is computed once
  sparse_attention: true # attention leaves out masked blocks
  flex_attention: true # on a GPU, sparse attention uses FlexAttention, and falls back if that fails
  chunked_head: true # log-probabilities are computed over one chunk of the vocabulary at a time
  lean_layers: true # gradients accumulate in place, and norm layers are fused and return the compute dtype
  grouped_experts: true # a layer's experts are two grouped matrix products in the compute precision
  fused_optimiser: true # clipping and AdamW are one pass over the weights
  background_saving: true # checkpoints are written while the next step generates

tracking:
  enabled: true # mirror the run folder to MLflow
  uri: null # null takes MLFLOW_TRACKING_URI, or else SQLite under outputs/
  experiment: baton # the name of the MLflow experiment
