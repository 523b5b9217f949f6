# Built in, on the trainer's device: prefills a prompt once per group
_target_: components.engines.spec.Native
max_sequences: 256 # decoded at once on each rank
cache_tokens: null # live tokens in the KV cache of each rank; null is what the trainer leaves room for
