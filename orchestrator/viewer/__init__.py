"""The rollout page of `ui`: the groups in `rollouts.jsonl`, while their run goes on."""

ROLLOUTS = "/rollouts"
"""The path under which it is served."""
