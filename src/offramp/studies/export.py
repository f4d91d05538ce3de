"""`offramp export`: a trained model as an ONNX file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from offramp.errors import InputError
from offramp.learning.model import Model
from offramp.learning.onnx_export import OPSET, to_onnx
from offramp.report.content import Table
from offramp.report.tables import TERMINAL_ROWS
from offramp.storage import check_out_file, write_atomically
from offramp.studies.results.result import Rerun, Result
from offramp.vehicular.deciding.features import is_feature
from offramp.vehicular.deciding.network import LEAST_SPEED, POWER_SPAN_DB, REACH, SHARE_SPAN, SUGGESTED
from offramp.vehicular.deciding.rules import RULES
from offramp.vehicular.episodes.moves import Meaning, meaning_of
from offramp.vehicular.policies.learned import LEARNED
from offramp.vehicular.simulation.state import CLOUD, DROP, LOCAL, RSU

_FIXED_TARGETS = {LOCAL: "local", RSU: "RSU", CLOUD: "cloud", DROP: "drop"}
_SHARE = f"min(1, {REACH:g} × (1 + r))"
_REALS = {
    "fraction": f"the fraction is {_SHARE}",
    "power": f"the back-off is {POWER_SPAN_DB:g} × (1 − {_SHARE})",
    "frequency": f"the frequency is the vehicle's most × ({LEAST_SPEED:g} + {1 - LEAST_SPEED:g} × {_SHARE})",
    "share": f"the task's share is {SHARE_SPAN:g} to the power r",
}


@dataclass(frozen=True, repr=False)
class Export(Result):
    """What `export` returns."""

    model: Model
    source: Path | None  # None for a model that was given as an object
    out: Path
    meaning: Meaning | None  # None for a model that is no offloading policy

    title = "Exported model"

    @property
    def answer(self) -> str:
        mask = f" and 'allowed', rows of {self.model.action_count} booleans," if self.model.masked else ""
        return (
            f"Wrote {self.out} (ONNX opset {OPSET}). Give it 'observations', float32 rows of these "
            f"{len(self.model.features)} features in their natural units,{mask} and read 'action'."
        ) + "".join(f" {sentence}" for sentence in self._reading())

    @property
    def summary(self) -> pl.DataFrame:
        return pl.DataFrame({"column": range(len(self.model.features)), "feature": self.model.features})

    def tables(self) -> Sequence[Table]:
        moves = self._moves()
        schema = {"fraction": pl.Float64, "back_off_db": pl.Float64}
        return [
            Table(self.summary, note="--json lists them all." if self.summary.height > TERMINAL_ROWS else ""),
            *([Table(pl.DataFrame(moves, schema_overrides=schema))] if moves else []),
        ]

    def to_json(self) -> dict[str, Any]:
        return {
            "out": str(self.out),
            "opset": OPSET,
            "features": list(self.model.features),
            "moves": self._moves(),
            "reals": list(self.meaning.reals) if self.meaning else [],
            "keeps_leavers_local": bool(self.meaning and self.meaning.keeps_leavers_local),
            "reading": self._reading(),
        }

    def _moves(self) -> list[dict[str, Any]]:
        """A row for each action, with None for a value that it does not fix."""
        if not self.meaning:
            return []
        names, reals = _FIXED_TARGETS | self.meaning.targets, self.meaning.reals
        return [
            {
                "action": action,
                "target": target,
                "name": names.get(target),
                "fraction": None if fraction == SUGGESTED or "fraction" in reals else fraction,
                "back_off_db": None if fraction == SUGGESTED or "power" in reals else back_off_db,
            }
            for action, (target, fraction, back_off_db) in enumerate(self.meaning.moves)
        ]

    def _reading(self) -> list[str]:
        """Sentences on how the graph's `action` becomes what Offramp does with the task."""
        if not (meaning := self.meaning):
            return []
        is_suggested = any(move.fraction == SUGGESTED for move in meaning.moves)
        sentences = [
            f"{'Its first column' if meaning.reals else 'It'} is a row of the table of actions, "
            "whose back-off is in decibels below the vehicle's most power."
        ]
        if is_suggested:
            sentences.append(
                "The fraction f and power p are the target's target_fraction and target_power_dbm."
            )
        for column, real in enumerate(meaning.reals, 1):
            sentences.append(f"With r from column {column}, counted from 0, {_REALS[real]}.")
        if self.model.masked:
            sentences.append("An action is allowed if its target can be reached.")
        if meaning.keeps_leavers_local:
            sentences.append(
                "The leaving rule is outside the network, so apply it yourself: a task for the nearest RSU "
                "stays local if even an idle RSU would not be done before the vehicle leaves its range."
            )
        return sentences

    def rerun(self) -> Rerun:
        return Rerun.of(
            "export",
            {"model": self.source or "<model>"},
            {"out": self.out},
            settings=self.model.settings.model_dump(),
            inputs=[self.source],
        )


def export(model: str | Path | Model, out: str | Path, *, overwrite: bool = False) -> Export:
    """Write a model, or a model file, to `out` as ONNX, with its normalisation and its choice of action."""
    out, source = Path(out), None
    model = getattr(model, "model", model)  # what `train` returns
    if not isinstance(model, Model):
        source = Path(model)
        if not source.exists():
            _refuse_policys_name(str(model))
        model = Model.load(source)
    if out.exists() and source and out.samefile(source):
        raise InputError(f"{out} is the model itself: choose another name, such as policy.onnx")
    check_out_file(out, overwrite=overwrite)
    is_policy = model.action_count and all(map(is_feature, model.features))
    meaning = meaning_of(model, str(source or "the model")) if is_policy else None
    write_atomically(out, to_onnx(model))
    return Export(model, source, out, meaning)


def _refuse_policys_name(text: str) -> None:
    name = text.partition("@")[0]
    if name in RULES:
        raise InputError(
            f"{name} is a rule, with no network to export: give a model that offramp train wrote"
        )
    if name in LEARNED:
        raise InputError(f"{name} is a learner: train it with offramp train, and give the model's file")
