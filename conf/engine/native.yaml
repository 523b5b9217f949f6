# Built in, on the trainer's device: reads a prompt once per group
_target_: components.engines.spec.Native
max_sequences: 256 # decoded at once on each rank; lower it if generation runs out of memory
