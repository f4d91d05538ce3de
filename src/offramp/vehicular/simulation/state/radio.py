"""Who is sending, and what each site hears of it."""

from typing import Annotated

from offramp.structs.layout import Index, Record, Rows, Shared, Single
from offramp.vehicular.world.records import Point, Site


class Rsu(Site):
    interference_w: float  # on its uplink, now
    heard_w: float  # the level that its uploads' rates assume
    heard_s: float  # since when
    amplitude_s: float  # the integral of that level's root, over the slot
    usual_w: float
    far_w: float  # from the sites that are not its neighbours
    far_down_w: float
    channel: Index
    near_start: Index  # its neighbours on its channel, in `State.near_*`
    near_stop: Index
    cell: Index  # the group of sites among which others hear it from afar
    first_cell: Index  # of its channel
    uplink: Index  # queues
    cpu: Index
    downlink: Index
    next_touched: Index
    is_touched: bool
    has_moved: bool  # its uploads must be radiated afresh
    is_sending: bool
    uplink_use: float  # these three as of the slot's start
    cpu_use: float
    arrivals_hz: float
    uplink_busy_s: float  # likewise
    cpu_busy_s: float
    serving_gain: float  # running means over the tasks in its range
    losing_gain: float
    is_given_up: bool  # `marginal` charges nothing for crowding it
    cost: float  # of the tasks that arose nearest to it
    tasks: int
    batch: int


class Cell(Record):
    upload_w: float  # radiated by the uploads at its sites
    download_w: float


class Airwaves(Record):
    ranks_uploads: bool
    needs_rates: bool  # the slot's interference is yet to be worked out
    renewed: Annotated[Rows[Index], "stages"]  # the transfers that a slot is renewing, and their distances
    slants_m2: Annotated[Rows[float], "stages"]
    # A site's neighbours lie side by side, for vector instructions.
    near_site: Annotated[Shared[Index], "neighbours"]
    near_x_m: Annotated[Shared[float], "neighbours"]
    near_y_m: Annotated[Shared[float], "neighbours"]
    near_mast_m2: Annotated[Shared[float], "neighbours"]
    radiated_w: Annotated[Rows[float], "neighbours"]  # at each, by the site's uploads at their weights
    given_w: Annotated[Rows[float], "neighbours"]  # the part of its interference that they are
    # From their starts, for one upload: the rays of it from a site's neighbours, and its links' laws.
    near_wedges: Annotated[Rows[Index], "neighbours"]
    near_steps: Annotated[Rows[Index], "neighbours"]
    near_levels: Annotated[Rows[float], "neighbours"]
    near_exponents: Annotated[Rows[float], "neighbours"]
    far_gains: Annotated[Shared[Single], "sites", "cells_per_channel"]
    cells: Annotated[Rows[Cell], "cells"]
    first_touched: Index
    sending_count: Index  # of sites
    switched_s: float  # when one last began or ceased to send
    senders: Annotated[Rows[Point], "peers"]  # the vehicles whose sidelink is in use
    sender_count: Index
