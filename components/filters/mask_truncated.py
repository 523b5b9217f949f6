"""DAPO's overlong filtering (Yu et al. 2025, section 3.4)."""

from collections.abc import Sequence
from dataclasses import replace

from components.filters.base import Filter
from components.types import CUT_OFF, Episode, Group


class MaskTruncated(Filter):
    """A response that was cut off stays in its group's baseline, but is in neither the loss nor its denominator."""

    def keep(self, groups: Sequence[Group], seed: int) -> list[Group]:
        def masked(episode: Episode) -> Episode:
            return replace(episode, masked=True) if episode.stop_reason in CUT_OFF else episode

        return [replace(group, episodes=list(map(masked, group.episodes))) for group in groups]
