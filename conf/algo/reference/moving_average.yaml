# An exponential moving average (EMA) of the policy
_target_: components.regularisers.reference.MovingAverage
share: 0.01 # the policy's weight in each update
every: 1 # steps
