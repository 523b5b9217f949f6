# APRIL: start more groups than a batch needs, and carry the slow ones over to the next step
_target_: components.rollouts.partial.PartialRollout
oversample: 2.0 # groups in flight, as a multiple of batch.prompts
