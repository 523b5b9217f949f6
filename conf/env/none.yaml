# Single-turn: one response to each prompt
_target_: components.envs.base.SingleTurn
