# Generate ahead of training, within a bound on staleness
_target_: components.rollouts.asynchronous.Asynchronous
max_staleness: 2 # steps that a token may lag behind the policy that trains on it; 0 is synchronous
