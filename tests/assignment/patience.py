import pytest

from offramp.assignment.solver import SolverSettings
from offramp.assignment.solving import partial, whole
from offramp.studies.assign import study

DAY_S = 86_400.0


@pytest.fixture(autouse=True)
def no_time_limit(monkeypatch):
    """Where this is imported, a search ends by a proof or a count of steps, however busy the machine."""
    monkeypatch.setattr(SolverSettings, "time_limit_s", DAY_S)
    monkeypatch.setattr(study, "MIN_REPLAN_S", DAY_S)
    for module in (whole, partial):
        monkeypatch.setattr(module, "MIN_BOUND_S", DAY_S)
