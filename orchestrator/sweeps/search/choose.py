"""Chooses the search that carries out a spec. Optuna and SciPy are slow to import, so only studies load them."""

from orchestrator.sweeps.search.base import FixedRuns, Search
from orchestrator.sweeps.search.recipe import RecipeSearch
from orchestrator.sweeps.search.run_factory import RunFactory
from orchestrator.sweeps.spec.axes import folder_name
from orchestrator.sweeps.spec.base import SweepSpec
from orchestrator.sweeps.spec.recipe import RecipeSpec
from orchestrator.sweeps.spec.study import AdaptiveSpec, TuningSpec


def search_for(spec: SweepSpec, factory: RunFactory) -> Search:
    """Builds the search, which creates the folders of its first runs or finds those of an earlier driver."""
    if isinstance(spec, TuningSpec):
        from orchestrator.sweeps.search.tuning import TuningSearch

        return TuningSearch(spec, factory)
    if isinstance(spec, AdaptiveSpec):
        from orchestrator.sweeps.search.adaptive import AdaptiveSearch

        return AdaptiveSearch(spec, factory)
    if isinstance(spec, RecipeSpec):
        return RecipeSearch(factory)
    return FixedRuns([factory.run(folder_name(point), point, swept=point) for point in spec.points()])


def check_search_options(spec: SweepSpec) -> None:
    """Refuses options that Optuna's sampler or pruner does not accept, without creating any folder."""
    if isinstance(spec, TuningSpec) and (spec.sampler_choice[1] or spec.pruner_choice[1]):
        from orchestrator.sweeps.search.samplers import check_options

        check_options(spec)
