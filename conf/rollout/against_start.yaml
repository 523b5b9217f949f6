# Half of each group from the starting model, or from a mixture of it and the policy
_target_: components.rollouts.against_start.AgainstStart
share: 1.0
trained: true
