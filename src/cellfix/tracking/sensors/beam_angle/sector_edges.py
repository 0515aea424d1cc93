"""How sharply a panel's sector ends at its listed edges, learned from the log itself."""

import math
from dataclasses import dataclass

from cellfix.tracking import params

_SHARP_IF_ROUGH, _SHARP_IF_EXACT = params.SHARP_EDGE_SHARES


@dataclass(eq=False)
class SectorEdges:
    """The odds that the sheet's azimuths are exact and that panels hand over right at their edges."""

    log_odds: float = 0.0
    sharp_share: float = (_SHARP_IF_ROUGH + _SHARP_IF_EXACT) / 2

    def learn(self, if_sharp: float, if_soft: float, exponent: float) -> None:
        """Count one hearing of a panel, given how likely the cloud found it with each kind of edge."""
        if (gain := if_sharp / if_soft - 1) ** 2 > 1e-4:  # or else the device is nowhere near an edge
            log_odds = self.log_odds + exponent * math.log((1 + _SHARP_IF_EXACT * gain) / (1 + _SHARP_IF_ROUGH * gain))
            self.log_odds = min(max(log_odds, -params.MOST_EDGE_LOG_ODDS), params.MOST_EDGE_LOG_ODDS)
            self.sharp_share = _SHARP_IF_ROUGH + (_SHARP_IF_EXACT - _SHARP_IF_ROUGH) / (1 + math.exp(-self.log_odds))
