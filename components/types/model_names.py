"""The names by which episodes and the trainer refer to a run's models."""

POLICY = "policy"
"""The name of the model that a run trains."""
ROLE_PREFIX = "models."


def model_key(role: str) -> str:
    """The name under which the trainer keeps `models.ROLE`, or the policy."""
    return role if role == POLICY else ROLE_PREFIX + role
