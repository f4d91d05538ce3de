"""Sites, their ranges and what happens around them, to scale. Every table has `x_m` and `y_m`."""

from offramp.report.maps.layers import Backdrop
from offramp.report.maps.replay import Recording, replay
from offramp.report.maps.views import class_map, link_map, loss_maps, site_map, value_map

__all__ = ["Backdrop", "Recording", "class_map", "link_map", "loss_maps", "replay", "site_map", "value_map"]
