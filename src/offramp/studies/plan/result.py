"""A choice of sites, in words, tables and files."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from offramp.errors import some_of
from offramp.readers.sites import as_given
from offramp.report.content import Section, Table
from offramp.report.wording import percent
from offramp.studies.coverage import backdrop_of, coverage_sections
from offramp.studies.plan import report
from offramp.studies.plan.periods import Inputs, road_keys
from offramp.studies.plan.scrutiny import MORE_TRAFFIC, WORSE_LINK_DB, Scrutiny
from offramp.studies.plan.simulator import Measurement
from offramp.studies.plan.site_files import as_geojson, own_columns
from offramp.studies.results.radio import Radio, radio_note
from offramp.studies.results.rerun import Rerun
from offramp.studies.results.result import Result
from offramp.vehicular.planning.positions import uncovered_share
from offramp.vehicular.system.system import System


@dataclass(repr=False)
class Plan(Result):
    """What `plan` returns."""

    inputs: Inputs
    policy: str
    max_loss: float | None
    budget: float | None
    best: Measurement  # the answer, or failing that the choice that lost least
    steps: list[Measurement]  # by rising price, with `best`
    causes: str  # of the losses, where their mean misses the target
    scrutiny: Scrutiny
    _rerun: Rerun

    title = "RSU sites"

    @property
    def sites(self) -> pl.DataFrame:
        """The existing and the new sites, in the coordinates that came in, as `rsu.sites` takes them."""
        return self._all_sites.filter(self.best.choice)

    @property
    def curve(self) -> pl.DataFrame:
        """Loss against price: a row for each step."""
        return self._table(self.steps).with_row_index("step", 1)

    @property
    def curve_sites(self) -> pl.DataFrame:
        """`sites` for each `step` of the curve."""
        sites = self._all_sites.rename({"step": "#step"}, strict=False)
        return pl.concat(
            sites.filter(step.choice).select(pl.repeat(number, pl.len()).alias("step"), pl.all())
            for number, step in enumerate(self.steps, 1)
        )

    @property
    def reason(self) -> str | None:
        """Why the target was not met; None if it was."""
        if self.max_loss is None or self.best.most_loss <= self.max_loss:
            return None
        target = f"{100 * self.max_loss:g} %"
        if self.best.loss_rate.mean <= self.max_loss:
            return (
                f"No choice that was tried is sure to keep the loss under {target}. At best, "
                f"{self._described()}. More tasks would narrow that: raise duration_s."
            )
        return (
            f"No choice that was tried keeps the loss under {target}. At best, "
            f"{self._described()}. {self._diagnosis()}"
        )

    @property
    def answer(self) -> str:
        if self.reason:
            return self.reason
        if self.max_loss is None:
            budget = self._money(self.budget or 0)
            finding = f"The best found within the budget of {budget}: {self._described()}, measured"
        else:
            finding = f"The target of {100 * self.max_loss:g} % is met: {self._described()}, confirmed"
        keys = [f"{key} = {value:g}" for key, value in road_keys(self.inputs.periods[0].scenario).items()]
        advice = f" With rsu.sites, set {' and '.join(keys)}." if keys else ""
        if not any(period.system.facts.has_deadlines for period in self.inputs.periods):
            advice += (
                " No task has a deadline, so one that no RSU takes runs on its vehicle, however slowly, "
                "and is not lost. Set tasks.deadline_s to plan for delay."
            )
        return f"{finding} on {self.best.seeds:,} fresh seeds.{advice} {self._sensitivity()}"

    @property
    def site_load(self) -> pl.DataFrame:
        """Each site's share of all tasks, and of the time that it is busy."""
        return self.scrutiny.site_load

    @cached_property
    def radios(self) -> list[Radio]:
        """Each period's radio, with the chosen sites."""
        return list(map(Radio.of, self._built))

    @property
    def assumptions(self) -> list[str]:
        return [radio_note(self.radios)]

    @property
    def summary(self) -> pl.DataFrame:
        return self._table([self.best])

    @property
    def ignored(self) -> dict[str, list[str]]:
        return self.inputs.ignored

    def to_json(self) -> dict[str, Any]:
        scrutiny = self.scrutiny
        return self._step_json(self.best) | {
            "site_load": self.site_load.to_dicts(),
            "vehicles_losing_half": scrutiny.vehicles_losing_half,
            "loss_rate_worse_link": scrutiny.worse_link and asdict(scrutiny.worse_link),
            "loss_rate_more_traffic": asdict(scrutiny.more_traffic),
            "radio": self.radios[self.best.worst_period].to_json(),
            "currency": self.inputs.currency,
            "existing": self._names(self.inputs.candidates.is_existing),
            "periods": [
                {"scenario": period.name, "loss_rate": asdict(loss_rate)}
                for period, loss_rate in zip(self.inputs.periods, self.best.loss_rates, strict=True)
            ],
            "curve": list(map(self._step_json, self.steps)),
            "reason": self.reason,
            "ignored": self.ignored,
            "unused_keys": self.inputs.unused_keys,
        }

    def rerun(self) -> Rerun:
        return self._rerun

    def tables(self) -> Sequence[Table]:
        return [*self.page_tables(), report.curve_table(self.inputs, self._curve)]

    def page_tables(self) -> Sequence[Table]:
        note = "The 95 % interval is only the seeds' noise. A real radio or traffic may differ by far more."
        tables = [Table(report.with_currency(self.inputs, self.summary), note=note)]
        if len(self.inputs.periods) > 1:
            periods = zip(self.inputs.periods, self.best.loss_rates, strict=True)
            rows = [
                {"period": period.name, **loss_rate.columns("loss_rate")} for period, loss_rate in periods
            ]
            tables.append(Table(pl.DataFrame(rows), "Periods"))
        if self.sites.height:
            tables.append(report.site_table(self.inputs, self.sites))
            note = (
                "Each site's share of all tasks, or of their parts, and of the time that its cores are busy."
            )
            tables.append(Table(self.site_load, "Load", note, file="site-load.csv"))
        return tables

    def sections(self) -> Sequence[Section]:
        place = backdrop_of(self.inputs.periods[0].system)
        return [
            report.map_section(self.inputs, self.best.choice, place),
            report.curve_section(self.inputs, self._curve),
            *(coverage_sections(self._built[0], place) if self.best.choice.any() else []),
        ]

    def csv_files(self) -> Mapping[str, pl.DataFrame]:
        curves = {"curve.csv": self.curve, "curve-sites.csv": self.curve_sites}
        return {"sites.csv": self.sites, "site-load.csv": self.site_load} | curves

    def text_files(self) -> Mapping[str, str]:
        text = as_geojson(self._rows.filter(self.best.choice), self.sites, self.inputs.periods[0].trace)
        return {} if text is None else {"sites.geojson": text}

    @property
    def remarks(self) -> list[str]:
        candidates, remarks = self.inputs.candidates, []
        if keys := self.inputs.unused_keys:
            remarks.append(
                f"Keys not used, since the candidates replace the scenario's sites: {', '.join(keys)}."
            )
        if blocked := self._names(~candidates.is_for_sale & ~candidates.is_existing):
            remarks.append(f"Not offered, since an existing site has their pole: {some_of(blocked, 10)}.")
        return remarks

    @property
    def _curve(self) -> report.Curve:
        choices = [step.choice for step in self.steps]
        answer = next(row for row, choice in enumerate(choices) if (choice == self.best.choice).all())
        misses_target = self.max_loss is not None and self.best.most_loss > self.max_loss
        return report.Curve(self.curve, choices, answer, self.max_loss, misses_target)

    @cached_property
    def _built(self) -> list[System]:
        """Each period's system, with only the chosen sites."""
        systems, rows = (period.system for period in self.inputs.periods), np.flatnonzero(self.best.choice)
        return [system.with_sites(system.site_table[rows]) for system in systems]

    @cached_property
    def _rows(self) -> pl.DataFrame:
        candidates, rows = self.inputs.candidates, self.inputs.table.rows
        return rows.with_columns(price=candidates.prices) if candidates.has_prices else rows

    @cached_property
    def _all_sites(self) -> pl.DataFrame:
        sites = as_given(self._rows, self.inputs.periods[0].trace)
        own = own_columns(self.inputs.table)
        if self.inputs.currency and "currency" not in own.columns:
            sites = sites.with_columns(currency=pl.lit(self.inputs.currency))
        return sites.hstack(own.get_columns())

    def _money(self, amount: float) -> str:
        return f"{amount:,.10g} {self.inputs.currency or ''}".rstrip()

    def _names(self, choice: Any) -> list[str]:
        return self.inputs.table.rows["site"].filter(choice).to_list()

    def _step_json(self, step: Measurement) -> dict[str, Any]:
        candidates = self.inputs.candidates
        return {
            "sites": self._names(step.choice),
            "loss_rate": asdict(step.loss_rate),
            "price": candidates.price(step.choice) if candidates.has_prices else None,
        }

    def _table(self, steps: Sequence[Measurement]) -> pl.DataFrame:
        candidates, currency = self.inputs.candidates, self.inputs.currency
        rows = [
            {
                "sites": int(step.choice.sum()),
                "new": int((step.choice & candidates.is_for_sale).sum()),
                "price": candidates.price(step.choice),
                "currency": currency,
                **step.loss_rate.columns("loss_rate"),
            }
            for step in steps
        ]
        applies = {"new": candidates.is_existing.any(), "price": candidates.has_prices, "currency": currency}
        return pl.DataFrame(rows).drop(name for name, it_does in applies.items() if not it_does)

    def _sensitivity(self) -> str:
        _, losing_half, worse_link, more_traffic = self.scrutiny
        link = f"{percent(worse_link.mean)} with links {WORSE_LINK_DB} dB worse, and " if worse_link else ""
        who = "vehicles" if self.inputs.periods[0].scenario.traffic.points is None else "users"
        return (
            f"It would lose {link}{percent(more_traffic.mean)} with {100 * MORE_TRAFFIC:g} % more traffic. "
            f"As planned, {percent(losing_half)} of {who} lose over half their tasks."
        )

    def _diagnosis(self) -> str:
        system = self.inputs.periods[self.best.worst_period].system
        out_of_range = uncovered_share(system, self.best.choice)
        everything = self.inputs.candidates.is_for_sale | self.inputs.candidates.is_existing
        return (
            f"These sites reach {percent(1 - out_of_range)} of the traffic, and all the candidates together "
            f"{percent(1 - uncovered_share(system, everything))}. {self.causes}"
        )

    def _described(self) -> str:
        candidates, choice = self.inputs.candidates, self.best.choice
        existing = int(candidates.is_existing.sum())
        kept = f"the {existing} existing site{'s' if existing > 1 else ''} and " if existing else ""
        price = f" at a price of {self._money(candidates.price(choice))}" if candidates.has_prices else ""
        period = self.inputs.periods[self.best.worst_period].name
        when = f" in the worst period, {period}" if len(self.inputs.periods) > 1 else ""
        return (
            f"with {kept}{choice.sum() - existing} of the {len(choice) - existing} candidates{price}, "
            f"{self.policy} loses {percent(self.best.loss_rate.mean)} of tasks "
            f"(up to {percent(self.best.most_loss)} by the seeds' noise){when}"
        )
