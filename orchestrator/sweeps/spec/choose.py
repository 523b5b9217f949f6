"""Chooses the kind of spec that a request describes."""

from orchestrator.sweeps.spec.base import SweepSpec
from orchestrator.sweeps.spec.grid import GridSpec
from orchestrator.sweeps.spec.recipe import RecipeSpec
from orchestrator.sweeps.spec.request import Request
from orchestrator.sweeps.spec.study import study_spec


def spec_of(request: Request) -> SweepSpec:
    if request.recipe:
        return RecipeSpec(request)
    if request.sweep is None:
        return GridSpec(request.axes)
    return study_spec(request)
