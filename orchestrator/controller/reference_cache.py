"""The reference's mean log-probability of each demonstration, so that later epochs and evaluations need no pass.

It is in every checkpoint: computed again in another batch, a value would round differently.
"""

from array import array
from typing import Any

import numpy as np
import torch

from components.types import Episode
from components.utils.seeds import derive_seed


class ReferenceCache:
    def __init__(self) -> None:
        self._places: dict[int, int] = {}
        self._keys, self._means = array("q"), array("d")

    def get(self, episode: Episode) -> float | None:
        place = self._places.get(_key(episode))
        return None if place is None else self._means[place]

    def add(self, episode: Episode, mean: float) -> None:
        if self._places.setdefault(key := _key(episode), len(self._keys)) == len(self._keys):
            self._keys.append(key)
            self._means.append(mean)

    def state_dict(self) -> dict[str, Any]:
        return {"keys": torch.from_numpy(np.array(self._keys)), "means": torch.from_numpy(np.array(self._means))}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._keys, self._means = array("q", state["keys"].tolist()), array("d", state["means"].tolist())
        self._places = {key: place for place, key in enumerate(self._keys)}


def _key(episode: Episode) -> int:
    return derive_seed(episode.prompt_length, str(episode.temperatures[-1]), *episode.token_ids)
