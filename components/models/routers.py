"""Finding the routers of a mixture of experts."""

from torch import nn

_NAMES = ("gate", "router", "shared_expert_gate")


def router_modules(model: nn.Module) -> set[nn.Module]:
    """The modules beside each layer's experts that weigh them, and all modules inside those."""
    blocks = [dict(block.named_children()) for block in model.modules()]
    routers = [children[name] for children in blocks if "experts" in children for name in _NAMES if name in children]
    return {module for router in routers for module in router.modules()}
