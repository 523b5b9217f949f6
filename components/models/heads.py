"""Linear heads on a model's last hidden state: a critic's, and a reward model's."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import linear, normalize, rms_norm

from components.errors import ConfigError

HEAD_FILE = "head.safetensors"


class CriticHead(nn.Linear):
    def reset_parameters(self) -> None:
        for parameter in self.parameters():
            nn.init.zeros_(parameter)

    def forward(self, hidden: Tensor) -> Tensor:
        return super().forward(rms_norm(hidden, hidden.shape[1:]))


class ScoreHead(nn.Linear):
    """A linear head like that of transformers' sequence classifiers. With `unit`, its rows are centred and of length 1.

    They add a last output, the same for every input: the dot product of the first two rows.
    """

    def __init__(self, width: int, outputs: int, seed: int, *, unit: bool) -> None:
        self._seed, self.unit = seed, unit
        super().__init__(width, outputs, bias=False)

    def reset_parameters(self) -> None:
        # Small, so that first scores say nothing. Unit rows are scaled anyway, and then learn at the usual rate.
        spread = self.in_features**-0.5 if self.unit else 0.1 / self.in_features
        nn.init.normal_(self.weight, std=spread, generator=torch.Generator().manual_seed(self._seed))

    def forward(self, hidden: Tensor) -> Tensor:
        if not self.unit:
            return super().forward(hidden)
        rows = unit_rows(self.weight)
        return torch.cat([linear(hidden, rows), (rows[0] @ rows[1]).expand(len(hidden), 1)], dim=1)


def unit_rows(weight: Tensor) -> Tensor:
    return normalize(weight - weight.mean(dim=1, keepdim=True), dim=1)


def saved_head(path: str, width: int, outputs: int) -> CriticHead | None:
    """The head that was exported with the model in that folder, if there is one."""
    if not (file := Path(path, HEAD_FILE)).is_file():
        return None
    head, weights = CriticHead(width, outputs), load_file(file)
    if (saved := len(weights["weight"])) != outputs:
        raise ConfigError(f"The head in {path} has {saved} outputs, and {outputs} are asked for. Set its head={saved}.")
    head.load_state_dict(weights)
    return head
