# The starting policy, never updated
_target_: components.regularisers.reference.Frozen
