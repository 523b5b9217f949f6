"""Keeps transformers' classes as they are while vLLM runs in the same process.

For an architecture that it does not implement, vLLM builds the Hugging Face model and rewrites its class. The trainer's
model would then skip its hooks or crash, and no further model of that class could be built.
"""

from torch import nn


class ModelClasses:
    """A record of the classes of a model's modules, taken before vLLM starts."""

    def __init__(self, model: nn.Module) -> None:
        self._before = {kind: (kind.__bases__, dict(vars(kind))) for kind in set(map(type, model.modules()))}

    def restore(self, served: nn.Module | None) -> None:
        """Undo the changes, and move them to subclasses that only the modules of vLLM's model have."""
        for kind, (bases, attributes) in self._before.items():
            if kind.__bases__ == bases:
                continue
            added_bases = [base for base in kind.__bases__ if base not in bases]
            changed = {name: value for name, value in vars(kind).items() if attributes.get(name) is not value}
            kind.__bases__ = bases
            for name in changed:
                if name in attributes:
                    setattr(kind, name, attributes[name])
                else:
                    delattr(kind, name)
            rewritten = type(kind.__name__, (kind, *added_bases), changed)
            if not served:
                continue
            for module in served.modules():
                if type(module) is kind:
                    module.__class__ = rewritten
