# Reset to the current policy at a fixed interval
_target_: components.regularisers.reference.Reset
every: 100
restarts_optimiser: true
