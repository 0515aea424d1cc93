"""What each part of the tracker's model is worth: simulated trials with it, and with it switched off."""

import argparse
from functools import cache

import numpy as np
import trials
from scipy.stats import sem

from cellfix.tracking import params

NEVER = 1e9
PARTS = {  # the trial in which it should matter most, and the parameters that switch it off
    "Vehicles": ("bus", {"WALK.switch_rate": 0.0, "LEAST_SHARE_IN_SEARCH": 0.0}),
    "Stops": ("field", {"WALK.sudden_stop_rate": 0.0}),
    "Turns at corners": ("canyon", {"WALK.corner_turn_rate": 0.0}),
    "Headings along walls": ("field", {"ALIGN_RATES": (0.0, 0.0)}),
    "Veers": ("unsteady", {"WALK.veer_rate": 0.0}),
    "A pace to return to": ("field", {"WALK.settle_rate": 0.0}),
    "Each walker's own noise": ("unsteady", {"WALK.noise_spread": 0.0}),
    "Each vehicle's own noise": ("car", {"DRIVE.noise_spread": 0.0}),
    "Each panel's own error": ("open", {"DRAWS_PER_ANGLE": NEVER}),
    "A flattened table": ("field", {"TABLE_EXPONENT": 1.0}),
    "Learning from other panels": ("open", {"SURVEY_WORTH_PANELS": NEVER}),
    "Sector edges": ("open", {"SECTOR_DECORRELATION_M": NEVER}),
    "Learning how sharp they are": ("open", {"MOST_EDGE_LOG_ODDS": 0.0}),
    "Stops from unchanging beams": ("field", {"STOP_EXPONENT": 0.0}),
    "Each panel's own chance of a change": ("field", {"MAP_WORTH_DRAWS": NEVER}),
    "Speed from changing beams": ("bus", {"SPEED_EXPONENT": 0.0}),
    "Caution with sticky beams": ("serving", {"STICKY_EXPONENT": 1.0}),
    "Time lost from a walk": ("cut", {"WALK.slip_rate": 0.0}),
    "Weaker sites in a serving-only log": ("serving", {"CROWDED_SHARE": 0.0}),
    "Widening with the odds of being lost": ("cut", {"WIDENING_M": 0.0}),
    "Discounting beams that fit": ("cut", {"AGREEMENT_EXPONENT": 1.0}),
    "Sites heard": ("field", {"HEARING_EXPONENT": 0.0}),
    "Sites silent": ("canyon", {"SILENCE_EXPONENT": 0.0}),
    "Sites switched off": ("off-air", {"OFF_AIR_ODDS": 0.0}),
    "Keeping out of buildings": ("poor-gnss-alone", {"INDOOR_PENALTY_PER_S": 0.0, "COVERED_PENALTY_PER_S": 0.0}),
    "Passable footprints": ("roof", {"WALL_LOG_ODDS": NEVER}),
    "A common azimuth error": ("azimuths", {"COMMON_ERROR_SHARE": 1e-30}),
    "Turned and misplaced sites": ("stale", {"TURNED_SITE_SHARE": 1e-20, "MISPLACED_SITE_SHARE": 1e-20}),
    "A bound on each site's evidence": ("stale", {"SITE_INFLUENCE_LOG_ODDS": NEVER}),
    "Doubting the start": ("wrong-start", {"WRONG_START_SHARE": 0.0}),
    "Weighted new particles": ("cut", {"CHALLENGE_LOG_ODDS": NEVER}),
    "The second half of the particles": ("car", {"PARTICLES": params.PARTICLES // 2}),
    "Receiver faults": ("reflected", {"FAULT_RATE": 0.0, "FAULT_AFTER_JUMP": 0.0}),
    "Frozen receivers": ("frozen", {"FROZEN_ODDS": (1e-20, 1e-20)}),
    "New particles at rejected fixes": ("gnss-cut", {"FAULT_CHALLENGE": 0.0}),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="words from their names; all by default")
    parser.add_argument("--journeys", type=int, default=16)
    arguments = parser.parse_args()

    def journeys(trial):
        return [trials.run_one(trial, seed) for seed in trials.UNSEEN_SEEDS[: arguments.journeys]]

    with_all = cache(journeys)
    print("| Part | Trial | With | Without | Loss added |\n" + "|---" * 5 + "|")
    for part, (trial, off) in PARTS.items():
        if any(word in part for word in arguments.parts or [""]):
            with trials.parameters(off):
                without = journeys(trial)
            added = [first.loss - second.loss for first, second in zip(without, with_all(trial), strict=True)]
            cells = [trials.Result.pooled(each).brief for each in (with_all(trial), without)]
            print(f"| {part} | {trial} | {' | '.join(cells)} | {np.mean(added):+.2f} ± {sem(added):.2f} |", flush=True)


if __name__ == "__main__":
    main()
