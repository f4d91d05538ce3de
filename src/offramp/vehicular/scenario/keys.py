"""A scenario's keys, each declared once. The defaults are the built-in `highway`.

After a change, `python -m offramp.vehicular.scenario.describing docs/reference/scenarios.md` renews the
manual's tables.
"""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from offramp.engine.disciplines import DISCIPLINES
from offramp.readers.limits import SITE_ROWS
from offramp.vehicular.scenario import conditions as when
from offramp.vehicular.scenario import magnitudes as units
from offramp.vehicular.scenario.declaration import Key, derived
from offramp.vehicular.scenario.groups import KeyGroup, Sections
from offramp.vehicular.scenario.migration import FORMAT_VERSION
from offramp.vehicular.scenario.technologies import PAPERS_RADIO, TECHNOLOGIES, Technology
from offramp.vehicular.scenario.values import (
    AntennaGain,
    ColumnNames,
    Dbm,
    DbmSpan,
    Deadline,
    NoiseFigure,
    NonNegative,
    Number,
    PathLossName,
    Positive,
    Source,
    Span,
    SpeedSpan,
    TechnologyName,
    WattSpan,
)

MAX_VEHICLES = 1_000_000
MAX_CHOICES = 32  # of RSUs, and of peers
MAX_CLASSES = 100
SHARE_SLACK = 0.011  # so that 0.33, three times, makes a whole
Cores = Annotated[int, Field(ge=1, le=10_000), Number]
Frequency = Literal["cheapest", "highest"]
SiteCount = Annotated[int, Field(ge=1, le=SITE_ROWS), Number]
_NAMES_FOR = "[Names for the columns](files.md#naming-the-columns-yourself) of"


def _by_technology(default_of: Callable[[Technology], Any], usual: str = "") -> Any:
    """A default that the radio's technology sets. `usual` is its value on the built-in highway."""
    text = f"By technology ({usual})" if usual else "By technology"
    return derived(text, lambda scenario: default_of(scenario.technology))


class TrafficKeys(KeyGroup):
    road: Annotated[
        Literal["highway", "grid"],
        Key('The built-in road. The other is `"grid"`, with an RSU at each junction', when.OFF_THE_ROADS),
    ] = "highway"
    blocks: Annotated[
        int,
        Field(ge=1, le=100),
        Number,
        Key("The blocks along each side of the grid", when.OFF_THE_GRID),
    ] = 3
    vehicles: Annotated[
        int, Field(ge=1, le=MAX_VEHICLES), Number, Key("The vehicles on a built-in road", when.OFF_THE_ROADS)
    ] = 30
    speed_mps: Annotated[
        SpeedSpan | None,
        Key(
            "Each vehicle's constant speed. It replaces the next two keys, and the grid's 60 km/h",
            when.OFF_THE_ROADS,
            example=[20, 30],
        ),
    ] = None
    speed_limit_mps: Annotated[
        Positive,
        Key(
            "The speed on an empty highway",
            when.OFF_THE_HIGHWAY + when.beside("traffic.speed_mps"),
            is_ours=True,
        ),
    ] = 33.3
    jam_vehicles: Annotated[
        Positive,
        Key(
            "So many vehicles bring one zone to a crawl (eq. 20)",
            when.OFF_THE_HIGHWAY + when.beside("traffic.speed_mps"),
            is_ours=True,
        ),
    ] = 80
    zones: Annotated[
        SiteCount,
        Key(
            "The highway's zones, with `rsu.sites` or in `plan`",
            when.OFF_THE_HIGHWAY + when.without("rsu.sites"),
        ),
    ] = 4
    zone_m: Annotated[
        Positive, Key("The length of each", when.OFF_THE_HIGHWAY + when.without("rsu.sites"))
    ] = 500
    trace: Annotated[
        Source,
        Key(
            "A [trace](files.md#traces), which may be a folder of logs. It replaces the keys above and "
            "`rsu.spacing_m`",
            when.beside("traffic.points"),
            example="trace.csv",
        ),
    ] = None
    points: Annotated[
        Source, Key("A table of positions that never move, in place of a trace", example="users.csv")
    ] = None
    columns: Annotated[
        ColumnNames | None,
        Key(f"{_NAMES_FOR} the trace or points", when.NO_POSITIONS, example="lat,lon,-,time"),
    ] = None
    start_s: Annotated[
        NonNegative,
        Key("Where in the trace to begin, from its first timestamp", when.without("traffic.trace")),
    ] = 0
    fraction: Annotated[
        float, Field(gt=0, le=1), Number, Key("The share of its vehicles that take part", when.NO_POSITIONS)
    ] = 1
    coordinates: Annotated[
        Literal["metres", "degrees"] | None,
        Key('`"metres"` or `"degrees"`, for a trace that does not say', when.NO_POSITIONS, example="metres"),
    ] = None
    network: Annotated[
        Source,
        Key(
            "The SUMO network, for its streets, and to place sites in degrees beside a trace in metres or "
            "the reverse",
            when.NO_POSITIONS,
            example="city.net.xml",
        ),
    ] = None

    @property
    def source(self) -> Source:
        """The trace or the points; None on a built-in road."""
        return self.points if self.trace is None else self.trace


class KindKeys(KeyGroup):
    noun = "kind"

    name: Annotated[str, Field(min_length=1, coerce_numbers_to_str=True), Key("The kind's name")]
    share: Annotated[
        Annotated[float, Field(ge=0, le=1), Number] | None,
        Key("Its share of the vehicles. Those without one divide the rest equally"),
    ] = None
    classes: Annotated[
        tuple[Annotated[str, Field(coerce_numbers_to_str=True)], ...] | None,
        Key(
            "The names of the classes of task that it makes, or `[]` for none",
            when.TASK_FILE,
            default_text="All",
        ),
    ] = None
    cpu_ghz: Annotated[Span | None, Key("In place of `vehicle.cpu_ghz`", unit=units.CPU)] = None
    cores: Annotated[Cores | None, Key("In place of `vehicle.cores`")] = None
    frequency: Annotated[Frequency | None, Key("In place of `vehicle.frequency`")] = None
    tx_power_dbm: Annotated[DbmSpan | None, Key("In place of `vehicle.tx_power_dbm`")] = None
    kappa: Annotated[NonNegative | None, Key("In place of `vehicle.kappa`", unit=units.KAPPA)] = None
    battery_j: Annotated[Span | None, Key("In place of `vehicle.battery_j`")] = None
    harvest_w: Annotated[WattSpan | None, Key("In place of `vehicle.harvest_w`", when.NO_BATTERY)] = None
    idle_w: Annotated[NonNegative | None, Key("In place of `vehicle.idle_w`")] = None


class VehicleKeys(KeyGroup):
    cpu_ghz: Annotated[Span, Key("A vehicle's top frequency", unit=units.CPU)] = (0.1, 1.0)
    tx_power_dbm: Annotated[DbmSpan, Key("Its transmit power")] = _by_technology(
        lambda technology: (technology.vehicle_power_dbm,) * 2, "24"
    )
    kappa: Annotated[
        NonNegative, Key("A cycle at frequency f takes κ f² joules (eq. 15)", unit=units.KAPPA)
    ] = 5e-27
    cores: Annotated[Cores, Key("Its cores, each of which runs one task at a time")] = 1
    frequency: Annotated[
        Frequency | None,
        Key(
            '[Its frequency](../models/vehicles.md#a-vehicles-frequency): `"cheapest"` or `"highest"`',
            example="highest",
            default_text="The allocator's",
        ),
    ] = None
    battery_j: Annotated[
        Span | None,
        Key("What its [battery](../models/vehicles.md#energy) holds, full at the start", example=500),
    ] = None
    harvest_w: Annotated[WattSpan, Key("The power that charges it", when.NO_BATTERY, off=0)] = (0, 0)
    idle_w: Annotated[NonNegative, Key("The power that a vehicle takes while it does nothing")] = 0
    features: Annotated[
        ColumnNames | None,
        Key(
            "Numeric columns of the trace or points that reach policies and a cost under their own names",
            when.NO_POSITIONS,
            example=["mode"],
        ),
    ] = None
    kinds: Annotated[
        Annotated[tuple[KindKeys, ...], Field(min_length=1, max_length=MAX_CLASSES)] | None,
        Key(
            f"Up to {MAX_CLASSES} kinds of vehicle, each with keys of its own",
            example=[{"name": "car"}, {"name": "bus", "share": 0.1, "cpu_ghz": 4, "classes": []}],
        ),
    ] = None

    @model_validator(mode="after")
    def _shares_make_a_whole(self) -> Self:
        shares = [kind.share for kind in self.kinds or ()]
        total = sum(filter(None, shares))
        if shares and (total > 1 + SHARE_SLACK or (None not in shares and total < 1 - SHARE_SLACK)):
            raise ValueError(
                f"the kinds' shares add up to {total:g}, not to 1; a kind with none takes the rest"
            )
        return self


class RsuKeys(KeyGroup):
    count: Annotated[
        SiteCount | None,
        Key(
            "The number of RSUs. With a trace, the default is one for every 10 vehicles present on average",
            when.beside("rsu.sites") + when.ON_THE_GRID,
            example=4,
            default_text="4",
        ),
    ] = None
    spacing_m: Annotated[
        Positive,
        Key(
            "The distance between them, which with their number sets the highway's length",
            when.beside("rsu.sites") + when.OFF_THE_HIGHWAY,
            is_ours=True,
        ),
    ] = 500
    sites: Annotated[
        Source,
        Key(
            "A [table of sites](files.md#sites). It replaces the two keys above, and its columns may set "
            "the channel and any `rsu` key below",
            example="sites.csv",
        ),
    ] = None
    columns: Annotated[
        ColumnNames | None, Key(f"{_NAMES_FOR} the sites", when.without("rsu.sites"), example="site=Mast No")
    ] = None
    range_m: Annotated[Positive, Key("The radius that an RSU covers", when.set_by_sites("range_m"))] = 250
    cpu_ghz: Annotated[
        Span, Key("The speed of each core, which may be a range", when.set_by_sites("cpu_ghz"), units.CPU)
    ] = (5, 5)
    cores: Annotated[Cores, Key("The number of cores", when.set_by_sites("cores"))] = 1
    bandwidth_mhz: Annotated[
        Positive,
        Key(
            "The uplink's band. The downlink has another as wide, except under 802.11p",
            when.FIXED_RATE + when.set_by_sites("bandwidth_mhz"),
            units.BAND,
        ),
    ] = _by_technology(lambda technology: technology.bandwidth_mhz, "20")
    tx_power_dbm: Annotated[
        Dbm, Key("The downlink's power", when.FIXED_RATE + when.set_by_sites("tx_power_dbm"), is_ours=True)
    ] = _by_technology(lambda technology: technology.rsu_power_dbm, "30")
    height_m: Annotated[
        NonNegative,
        Key("The antenna's height", when.FIXED_RATE + when.set_by_sites("height_m"), is_ours=True),
    ] = _by_technology(lambda technology: technology.rsu_height_m, "25")
    handover: Annotated[
        bool,
        Key(
            "A task goes on when its vehicle passes to another RSU",
            when.set_by_sites("handover") + when.ONE_RSU,
            off=False,
        ),
    ] = False
    backhaul_mbps: Annotated[
        Positive,
        Key(
            "The rate between any two RSUs", when.NO_BACKHAUL + when.set_by_sites("backhaul_mbps"), units.RATE
        ),
    ] = 1000
    backhaul_latency_s: Annotated[
        NonNegative,
        Key(
            "The one-way latency between them",
            when.NO_BACKHAUL + when.set_by_sites("backhaul_latency_s"),
            units.LATENCY,
        ),
    ] = 0.002
    kappa: Annotated[
        NonNegative,
        Key("A cycle at an RSU takes κ f² [joules](../models/vehicles.md#energy)", unit=units.KAPPA),
    ] = 0
    idle_w: Annotated[NonNegative, Key("The power that each RSU always takes")] = 0


def _usual_technology(scenario: "Scenario") -> str:
    is_real_place = scenario.traffic.source is not None
    return "nr" if is_real_place and when.has_radio(scenario) else PAPERS_RADIO


def _usual_latency_s(scenario: "Scenario") -> float:
    return 0 if scenario.radio.link_mbps else scenario.technology.latency_s


_NOISE_IS_GIVEN = when.beside("radio.noise_dbm", "radio.noise_dbm_hz")


class RadioKeys(KeyGroup):
    technology: Annotated[
        TechnologyName,
        Key(
            '[The technology](../models/radio.md#choose-a-technology): `"nr"`, `"lte"`, `"802.11p"`, or the '
            'paper\'s `"shannon"`',
            when.NO_RADIO,
            off=PAPERS_RADIO,
        ),
    ] = derived('`"nr"` with a trace or points, or else `"shannon"`', _usual_technology, is_first=True)
    efficiency: Annotated[
        float,
        Field(gt=0, le=100),
        Number,
        Key("The uplink's rate, as a share of Shannon's limit", when.FIXED_RATE, units.EFFICIENCY),
    ] = _by_technology(lambda technology: technology.uplink.efficiency, "1")
    max_bit_per_hz: Annotated[
        Positive | None, Key("The most that the uplink carries, in bit/s/Hz", when.FIXED_RATE, example=5.5)
    ] = _by_technology(lambda technology: technology.uplink.max_bit_per_hz, "none")
    latency_s: Annotated[NonNegative, Key("Added to each transfer. It holds no band", unit=units.LATENCY)] = (
        derived("By technology (0)", _usual_latency_s)
    )
    buildings: Annotated[
        Source,
        Key(
            "[Buildings](files.md#buildings), as SUMO polygons or GeoJSON, or `false` for none",
            when.FIXED_RATE,
            example="city.poly.xml",
            default_text="A SUMO configuration's own",
            off=False,
        ),
    ] = None
    street_m: Annotated[
        Annotated[float, Field(ge=1, le=200), Number] | None,
        Key(
            "Fills the grid's blocks with buildings, which leave streets so wide",
            when.FIXED_RATE + when.beside("radio.buildings") + when.OFF_THE_GRID,
            example=20,
        ),
    ] = None
    map: Annotated[
        Source,
        Key(
            "[A table](files.md#radio-maps) of gains or rates by position, as from a drive test",
            when.FIXED_RATE,
            example="drive.csv",
        ),
    ] = None
    map_columns: Annotated[
        ColumnNames | None, Key(f"{_NAMES_FOR} the map", when.without("radio.map"), example="site=Cell")
    ] = None
    path_loss: Annotated[
        PathLossName,
        Key(
            "[The path loss](../models/radio.md#path-loss-and-shadowing)",
            when.FIXED_RATE + when.beside("radio.exponent") + when.LAW_BY_BUILDINGS,
            is_ours=True,
        ),
    ] = _by_technology(lambda technology: technology.path_loss, '`"36.885"`')
    loss_at_1m_db: Annotated[
        Annotated[float, Field(ge=-100, le=300), Number] | None,
        Key(
            "A power law of your own, in place of `radio.path_loss`",
            when.FIXED_RATE + when.without("radio.exponent"),
            example=30,
        ),
    ] = None
    exponent: Annotated[
        Annotated[float, Field(ge=0, le=10), Number] | None,
        Key("That law's exponent", when.FIXED_RATE + when.without("radio.loss_at_1m_db"), example=3),
    ] = None
    shadowing_db: Annotated[
        Annotated[float, Field(ge=0, le=50), Number] | None,
        Key(
            "The standard deviation of shadowing",
            when.NO_RADIO,
            example=8,
            default_text="By `path_loss`",
            off=0,
            is_ours=True,
        ),
    ] = None
    fading: Annotated[
        Literal["none", "rayleigh", "rician"],
        Key('Fast fading may be `"rayleigh"` or `"rician"`', when.NO_RADIO, off="none"),
    ] = "none"
    rician_k_db: Annotated[
        float, Field(ge=-30, le=60), Number, Key("The Rician K-factor", when.unless("radio.fading", "rician"))
    ] = 9
    rsu_antenna_dbi: Annotated[AntennaGain, Key("The gain of an RSU's antenna", when.FIXED_RATE)] = (
        _by_technology(lambda technology: technology.rsu_antenna_dbi, "0")
    )
    vehicle_antenna_dbi: Annotated[AntennaGain, Key("The gain of a vehicle's", when.NO_RADIO)] = (
        _by_technology(lambda technology: technology.vehicle_antenna_dbi, "0")
    )
    extra_loss_db: Annotated[
        float,
        Field(ge=-100, le=100),
        Number,
        Key("A margin that weakens every link, a map's too", when.NO_RADIO, off=0),
    ] = 0
    rsu_noise_figure_db: Annotated[
        NoiseFigure | None,
        Key("What an RSU's receiver adds to the thermal noise", _NOISE_IS_GIVEN + when.FIXED_RATE, example=5),
    ] = _by_technology(lambda technology: technology.rsu_noise_figure_db, "−100 dBm over 20 MHz")
    vehicle_noise_figure_db: Annotated[
        NoiseFigure | None, Key("What a vehicle's adds", _NOISE_IS_GIVEN + when.NO_RADIO, example=9)
    ] = _by_technology(lambda technology: technology.vehicle_noise_figure_db, "likewise")
    noise_dbm_hz: Annotated[
        Dbm | None,
        Key(
            "The density of the noise at every receiver, in place of the noise figures",
            when.beside("radio.noise_dbm") + when.NO_RADIO,
            units.NOISE_DENSITY,
            example=-173,
        ),
    ] = None
    noise_dbm: Annotated[
        Dbm | None,
        Key(
            "The total noise over the band, in place of the density",
            when.NO_RADIO,
            units.TOTAL_NOISE,
            example=-100,
        ),
    ] = None
    channels: Annotated[
        SiteCount,
        Key(
            "The number of channels that RSUs share",
            when.FIXED_RATE + when.set_by_sites("channel") + when.ONE_RSU,
            is_ours=True,
        ),
    ] = 3
    carrier_ghz: Annotated[
        Positive,
        Key(
            "The carrier, which every path loss uses but 36.885 and your own",
            when.NO_RADIO + when.NO_LAW_OF_THE_CARRIER,
            units.CARRIER,
            is_ours=True,
        ),
    ] = _by_technology(lambda technology: technology.carrier_ghz, "5.9")
    whole_band: Annotated[
        bool, Key("Every transfer has the whole band, as eqs. 9 and 13 read", when.FIXED_RATE)
    ] = False
    link_mbps: Annotated[
        Span | None,
        Key("Replaces the radio to RSUs with a fixed rate for each vehicle", unit=units.RATE, example=50),
    ] = None


class OffloadKeys(KeyGroup):
    rsus: Annotated[
        int,
        Field(ge=1, le=MAX_CHOICES),
        Number,
        Key(
            f"How many of the nearest RSUs a policy may choose from, up to {MAX_CHOICES}", when.ONE_RSU, off=1
        ),
    ] = 1
    peers: Annotated[
        int,
        Field(ge=0, le=MAX_CHOICES),
        Number,
        Key(f"How many of the nearest vehicles, up to {MAX_CHOICES}"),
    ] = 0
    split: Annotated[
        bool, Key("An action may share a task among targets", when.NOTHING_TO_SPLIT, off=False)
    ] = False
    power: Annotated[bool, Key("An action may set the upload's power", when.NO_RADIO, off=False)] = False
    drop: Annotated[
        bool, Key("An action may give up a task that has a deadline", when.NO_DEADLINES, off=False)
    ] = False
    frequency: Annotated[bool, Key("An action's `cpu_ghz` may set the vehicle's frequency for that task")] = (
        False
    )
    share: Annotated[
        bool,
        Key(
            "An action's `share` may set the task's weight under the allocator `weighted`",
            when.NO_WEIGHTS,
            off=False,
        ),
    ] = False


def _sidelinks_path_loss(scenario: "Scenario") -> str:
    is_urban = scenario.traffic.road == "grid" or "urban" in scenario.radio.path_loss
    return "37.885-urban" if is_urban else "37.885-highway"


def _sidelinks_carrier_ghz(scenario: "Scenario") -> float:
    return scenario.technology.sidelink_carrier_ghz or scenario.radio.carrier_ghz


class V2vKeys(KeyGroup):
    range_m: Annotated[
        Positive,
        Key("The range of [the sidelink](../models/radio.md#the-sidelink) to peers", when.NO_PEERS),
    ] = 100
    bandwidth_mhz: Annotated[Positive, Key("Its band", when.NO_PEERS, units.BAND)] = 10
    carrier_ghz: Annotated[Positive, Key("Its carrier", when.NO_PEERS, units.CARRIER)] = derived(
        '5.9, but `radio.carrier_ghz` under `"shannon"`', _sidelinks_carrier_ghz
    )
    path_loss: Annotated[
        Literal["37.885-highway", "37.885-urban", "37.885-urban-nlos"],
        Key("Its path loss, one of the 37.885 ones", when.NO_PEERS),
    ] = derived("By the road", _sidelinks_path_loss)


class CloudKeys(KeyGroup):
    offered: Annotated[bool, Key("Offers the cloud as target 2 to every policy that chooses")] = False
    cpu_ghz: Annotated[Positive, Key("The cloud's speed", when.NO_CLOUD, units.CPU, is_ours=True)] = 10
    backhaul_mbps: Annotated[
        Positive, Key("The rate of the link to it", when.NO_CLOUD, units.RATE, is_ours=True)
    ] = 100
    latency_s: Annotated[
        NonNegative, Key("The latency of a round trip", when.NO_CLOUD, units.LATENCY, is_ours=True)
    ] = 0.1


class ClassKeys(KeyGroup):
    noun = "class"

    name: Annotated[str, Field(min_length=1, coerce_numbers_to_str=True), Key("The class's name")]
    weight: Annotated[NonNegative, Key("Multiplies the cost of its tasks")] = 1
    rate_hz: Annotated[Span | None, Key("Its tasks a second in each vehicle", when.TASK_FILE)] = None
    period_s: Annotated[
        Annotated[float, Field(ge=1e-6, le=1e15), Number] | None,
        Key("The fixed time between them, in place of a rate", when.TASK_FILE),
    ] = None
    size_mb: Annotated[Span | None, Key("In place of `tasks.size_mb`", when.TASK_FILE, units.SIZE)] = None
    cycles_per_bit: Annotated[Span | None, Key("In place of `tasks.cycles_per_bit`", when.TASK_FILE)] = None
    deadline_s: Annotated[Deadline | None, Key("In place of `tasks.deadline_s`", when.TASK_FILE)] = None
    graph: Annotated[Source, Key("In place of `tasks.graph`, and of a size and work")] = None


class TasksKeys(KeyGroup):
    rate_hz: Annotated[
        Span,
        Key(
            "The tasks that each vehicle makes in a second, which may be a range",
            when.beside("tasks.classes") + when.TASK_FILE,
            is_ours=True,
        ),
    ] = (0.8, 0.8)
    size_mb: Annotated[
        Span,
        Key(
            "The size of a task's input",
            when.TASK_FILE + when.ONLY_GRAPHS + when.set_by_classes("size_mb"),
            units.SIZE,
        ),
    ] = (0.1, 5)
    cycles_per_bit: Annotated[
        Span,
        Key(
            "A task's work. The default is far below the usual 100-500, at which the paper's sizes "
            "overload every CPU",
            when.TASK_FILE + when.ONLY_GRAPHS + when.set_by_classes("cycles_per_bit"),
            is_ours=True,
        ),
    ] = (10, 40)
    deadline_s: Annotated[
        Deadline,
        Key(
            'The time that a task may take, or `"none"`',
            when.TASK_FILE + when.set_by_classes("deadline_s"),
            is_ours=True,
        ),
    ] = (1, 3)
    classes: Annotated[
        Annotated[tuple[ClassKeys, ...], Field(min_length=1, max_length=MAX_CLASSES)] | None,
        Key(
            f"Up to {MAX_CLASSES} kinds of task, each with keys of its own",
            example=[{"name": "map", "rate_hz": 0.5}, {"name": "alert", "period_s": 1, "weight": 5}],
        ),
    ] = None
    file: Annotated[
        Source,
        Key(
            "A table of tasks. It replaces the keys above, but classes may still give weights to its "
            "`class` column",
            example="tasks.csv",
        ),
    ] = None
    columns: Annotated[
        ColumnNames | None,
        Key(f"{_NAMES_FOR} the tasks", when.without("tasks.file"), example="vehicle=Source"),
    ] = None
    features: Annotated[
        ColumnNames | None,
        Key(
            "Numeric columns of that table that reach policies and a cost under their own names",
            when.without("tasks.file"),
            example=["value"],
        ),
    ] = None
    result_ratio: Annotated[
        NonNegative, Key("Result bits for each input bit", when.ONLY_GRAPHS, is_ours=True)
    ] = 0.05
    graph: Annotated[
        Source,
        Key(
            "A [table of parts](../models/graphs.md), which replaces a task's size, work and result. A class "
            "with a size or work of its own stays whole",
            when.OWN_SHAPES,
            example="graph.csv",
        ),
    ] = None

    def graph_of(self, class_name: str | None) -> tuple[str, Any]:
        """The key that gives a class its graph, and its value, which is None for whole tasks."""
        for kind in self.classes or ():
            if kind.name == class_name and (kind.graph is not None or kind.size_mb or kind.cycles_per_bit):
                return f"tasks.classes.{kind.name}.graph", kind.graph
        return "tasks.graph", self.graph

    def is_whole(self, class_name: str | None) -> bool:
        return self.graph_of(class_name)[1] is None

    @property
    def has_graphs(self) -> bool:
        return self.graph is not None or any(kind.graph is not None for kind in self.classes or ())

    @property
    def are_graphs(self) -> bool:
        """Whether every task has one. A task file may have tasks of no class."""
        names: list[str | None] = [kind.name for kind in self.classes or ()]
        return not any(map(self.is_whole, names if names and self.file is None else [*names, None]))

    @model_validator(mode="after")
    def _classes_say_how_tasks_arise(self) -> Self:
        for kind in self.classes or ():
            if self.file is None and (kind.rate_hz is None) == (kind.period_s is None):
                raise ValueError(f"the class {kind.name!r} needs either rate_hz or period_s")
            if kind.graph is not None and (kind.size_mb or kind.cycles_per_bit):
                raise ValueError(
                    f"the class {kind.name!r} has a graph, which replaces its size and work: remove one"
                )
        return self


class CostKeys(KeyGroup):
    delay: Annotated[NonNegative, Key("The cost of a second")] = 0.6
    energy: Annotated[NonNegative, Key("The cost of a joule")] = 0.4
    loss: Annotated[NonNegative, Key("The cost of a lost task", is_ours=True)] = 2
    rsu_energy: Annotated[NonNegative, Key("The cost of a joule at an RSU", when.NO_RSU_ENERGY, off=0)] = 0


class LimitsKeys(KeyGroup):
    energy_j: Annotated[
        Positive | None,
        Key(
            "The most energy that a task should take (the paper's constraint C5). It also caps the "
            "vehicle's frequency, and counts as held if no task went over",
            example=1.0,
        ),
    ] = None
    loss_rate: Annotated[
        Annotated[float, Field(ge=0, le=1), Number] | None,
        Key("The largest share of tasks that should be lost (C6)", example=0.1),
    ] = None


def _an_allocator(name: str) -> str:
    if name not in DISCIPLINES:
        raise ValueError(f"must be one of {', '.join(DISCIPLINES)}")
    return name


class Scenario(Sections):
    """The keys of a vehicular system and its tasks, checked."""

    format: Annotated[int, Key("The version of the file's format")] = FORMAT_VERSION
    duration_s: Annotated[
        Positive | None,
        Key(
            "How long tasks arrive. With a trace the default is the rest of it, less the longest "
            "deadline, and with a task file it covers all its tasks",
            example=50,
            default_text="50",
        ),
    ] = None
    decisions: Annotated[
        Literal["on-arrival", "slotted"],
        Key(
            'Each task is decided at its own time. `"slotted"` is [the paper\'s '
            "model](../models/vehicles.md#the-papers-slots)"
        ),
    ] = "on-arrival"
    slot_s: Annotated[
        float, Field(ge=1e-6, le=3600), Number, Key("How often positions and gains are renewed", is_ours=True)
    ] = 0.1
    warmup_s: Annotated[NonNegative, Key("Tasks that arrive within this time run, but are not counted")] = 0
    allocator: Annotated[
        str,
        AfterValidator(_an_allocator),
        Key(
            "[The allocator](../models/vehicles.md#allocators) of every policy that names none: "
            + ", ".join(f"`{name}`" for name in DISCIPLINES),
            when.OWN_ALLOCATORS,
        ),
    ] = "sqp"
    traffic: TrafficKeys = TrafficKeys()
    vehicle: VehicleKeys = VehicleKeys()
    rsu: RsuKeys = RsuKeys()
    radio: RadioKeys = RadioKeys()
    offload: OffloadKeys = OffloadKeys()
    v2v: V2vKeys = V2vKeys()
    cloud: CloudKeys = CloudKeys()
    tasks: TasksKeys = TasksKeys()
    cost: CostKeys = CostKeys()
    limits: LimitsKeys = LimitsKeys()

    @model_validator(mode="after")
    def _kinds_make_known_classes(self) -> Self:
        known = [own.name for own in self.tasks.classes or ()]
        for kind in self.vehicle.kinds or ():
            if self.tasks.file is None and (
                unknown := [name for name in kind.classes or () if name not in known]
            ):
                raise ValueError(
                    f"the kind {kind.name!r} makes {unknown[0]!r}, which is not among tasks.classes"
                )
        return self

    @property
    def technology(self) -> Technology:
        return TECHNOLOGIES[self.radio.technology]
