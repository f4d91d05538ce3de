"""Offramp: where should each task run? The public API, imported on first use."""

import importlib
from typing import Any

from wrapt import register_post_import_hook

__version__ = "0.3.0"

_HOMES = {
    "InputError": "offramp.errors",
    "NoAnswerError": "offramp.errors",
    "EXTENDED_FEATURES": "offramp.vehicular.deciding.features",
    "FEATURES": "offramp.vehicular.deciding.features",
    "Model": "offramp.learning.model",
    "assign": "offramp.studies.assign.study",
    "benchmark": "offramp.studies.benchmark.study",
    "check": "offramp.studies.assign.check",
    "compare": "offramp.studies.compare.study",
    "export": "offramp.studies.export",
    "init": "offramp.studies.init",
    "inspect": "offramp.studies.inspect",
    "plan": "offramp.studies.plan.study",
    "rehearse": "offramp.studies.rehearse.study",
    "reproduce": "offramp.studies.papers.reproduce",
    "sweep": "offramp.studies.sweep",
    "train": "offramp.studies.train",
}
__all__ = list(_HOMES)
_HOMES["record"] = "offramp.vehicular.policies.records"  # no command: a user's code calls it during a run
_HOMES["random_graph"] = "offramp.vehicular.system.random_graphs"  # no command: it makes a scenario's value
# These need an extra, so they are not in `import *`.
_HOMES["VehicularAgentsEnv"] = "offramp.vehicular.environments.agents"
_HOMES["VehicularParallelEnv"] = "offramp.vehicular.environments.parallel"

# Whichever of the two is imported first; importing Gymnasium here would slow every command.
register_post_import_hook("offramp.registration:register", "gymnasium")


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'offramp' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
