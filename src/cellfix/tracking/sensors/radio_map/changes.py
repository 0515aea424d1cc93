"""Cells that no longer behave as surveyed: renumbered, turned, or new."""

import math
from dataclasses import dataclass, field

from cellfix.tracking import params
from cellfix.tracking.sensors.radio_map.history import Cell

_MOST_CELLS = 2048


@dataclass(eq=False)
class NetworkChanges:
    """A cumulative-sum test for each cell. Only a scan whose other cells bear the cloud out can count against one."""

    usual_share: float
    outlier_shares: dict[Cell, float] = field(default_factory=dict)  # of the suspects' scans
    changed: set[Cell] = field(default_factory=set)
    _log_odds: dict[Cell, float] = field(default_factory=dict)

    def note(self, ratios: dict[Cell, float], novelty: float) -> None:
        """Take each cell's likelihood under the cloud, over that on unsurveyed ground."""
        against, most = params.CHANGED_CELL_LOG_ODDS
        step = params.MOST_LOG_ODDS_PER_SCAN
        fits = {cell: min(max(math.log(ratio + 1e-30), -step), step) for cell, ratio in ratios.items()}
        borne_out = sum(fit > step / 2 for fit in fits.values()) >= max(len(fits) / 3, 2)
        for cell, fit in fits.items():
            log_odds = min(self._log_odds.pop(cell, 0) - novelty * fit * (borne_out or fit > 0), most)
            self.outlier_shares.pop(cell, None)
            if log_odds > 0 and len(self._log_odds) < _MOST_CELLS:
                self._log_odds[cell] = log_odds
                self.outlier_shares[cell] = min(self.usual_share + 1 / (1 + math.exp(against - log_odds)), 0.999)
            if log_odds >= most:
                self.changed.add(cell)
