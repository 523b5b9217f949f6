# tis for vLLM and for partial rollouts, decoupled_ppo for asynchronous ones, else none
_target_: components.losses.corrections.Automatic
