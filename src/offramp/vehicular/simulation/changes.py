"""What follows when a stage's share of a watched queue has changed."""

from offramp.structs.routines import inline
from offramp.vehicular.simulation.downlinks import notice_download
from offramp.vehicular.simulation.onboard import start_computing
from offramp.vehicular.simulation.sidelinks import notice_transfer
from offramp.vehicular.simulation.state import DOWNLOAD, ON_BOARD, SIDELINK_BACK, UPLOAD, RoadStage, State
from offramp.vehicular.simulation.uplinks import notice_upload, share_airtime


@inline
def notice_change(state: State, stage: RoadStage) -> None:
    """Let the radio or the vehicle's CPU follow a stage's weight. It does no harm if that is the same."""
    if not state.queues[stage.queue].is_watched:
        return
    if stage.role == UPLOAD:
        notice_upload(state, stage)
    elif stage.role == DOWNLOAD:
        notice_download(state, stage)
    elif stage.role <= SIDELINK_BACK:
        notice_transfer(state, stage)
    elif stage.role == ON_BOARD and stage.weight > 0:
        start_computing(state, stage)
    if state.physics.is_half_duplex and stage.role <= DOWNLOAD:
        share_airtime(state, stage.site)
    stage.noticed_weight = stage.weight
