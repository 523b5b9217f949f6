# UloRL: decode one segment of each response a step, and train the groups that have ended
_target_: components.rollouts.segment.SegmentRollout
segments: 8 # that sampling.max_tokens is cut into
