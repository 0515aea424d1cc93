"""Fit the numbers marked `fitted` in the tracker's params.py on the simulated trials, and rewrite them there.

Each round scales all of them up or down at random, tracks one device with those numbers and with the opposite ones,
and regresses the difference in loss on the signs. A number moves only as far as its slope is sure. The radius is
calibrated last. trials.py checks the result on cities that no step saw. With --surveys, it fits the numbers
of radio maps on survey_trials.py instead; each such map calibrates its own radius.
"""

import argparse
import re
from pathlib import Path
from unittest.mock import patch

import numpy as np
import survey_trials
import trials

from cellfix.tracking import params

RADIUS = ("LIVE_RADIUS", "SMOOTHED_RADIUS", "SMOOTHED_FIXES_RADIUS", "INDEPENDENT_RADIUS")
RADIUS_JOURNEYS = 16  # of each trial
COVERAGE = 0.96  # of the clean trials together, so that most hold 95% and faulty ones have some room
GNSS_WEIGHT = 0.4  # of a trial with fixes throughout, on which most numbers have little effect
LINE = re.compile(r"(\s*)(\w+)(?:: float)? ?= ?([^,#]+?)(,?)  # fitted( on surveys)?(?: ×([\d.]+))?.*")
SECTION = re.compile(r"(\w+) = Dynamics\(|class (\w+)")


def fitted_lines(lines, on_surveys):
    """For each name, such as WALK.turn_rate, its line and the factor by which to vary it."""
    found, section = {}, ""
    for number, line in enumerate(lines):
        if match := SECTION.match(line):
            section = match[1] or re.sub(r"\B([A-Z])", r"_\1", match[2]).upper()
        if (match := LINE.fullmatch(line)) and bool(match[5]) == on_surveys:
            found[f"{section}.{match[2]}" if match[1] else match[2]] = number, float(match[6] or 1)
    return found


def simulated_loss(random):
    weights = np.array([GNSS_WEIGHT if trial.has_gnss else 1 for trial in trials.TRIALS.values()])
    trial, seed = (
        random.choice(list(trials.TRIALS), p=weights / weights.sum()),
        int(random.integers(trials.UNSEEN_SEEDS.start)),
    )
    return lambda: trials.run_one(trial, seed).loss


def fit_round(factors, draw_loss, pairs, random):
    names, log_factor = list(factors), np.log(list(factors.values()))
    centre, signs, gains = np.log([trials.parameter(name) for name in names]), [], []
    for _ in range(pairs):
        loss, sign, losses = draw_loss(random), random.choice([-1, 1], len(names)), []
        for side in (1, -1):
            with trials.parameters(dict(zip(names, np.exp(centre + side * sign * log_factor), strict=True))):
                losses.append(loss())
        signs.append(sign)
        gains.append(np.clip(losses[0] - losses[1], -0.5, 0.5) / 2)  # one lost device must not decide
    slope, residual, *_ = np.linalg.lstsq(np.array(signs), np.array(gains))
    sureness = slope / np.sqrt(residual[0] / (pairs - len(names)) / pairs)
    step = -np.sign(sureness) * np.clip((np.abs(sureness) - 1) / 2.5, 0, 1)
    for name, each, sure in zip(names, slope, sureness, strict=True):
        print(f"{name:32} {trials.parameter(name):8.3g}  slope {each:+.4f}, {sure:+.1f} standard errors", flush=True)
    return dict(zip(names, np.exp(centre + step * log_factor), strict=True))


def radius_terms(name, seed, smooth):
    """At each moment, the log error over the cloud's own radius, and the journey's independence, from 0 to 1."""
    correlations = []

    def no_factor(correlation):
        correlations.append(correlation if correlation >= 0 else 1.0)
        return 1.0

    with trials.parameters(dict.fromkeys(RADIUS, 1.0)), patch("cellfix.tracking.filter.radius_factor", no_factor):
        bare = trials.run_one(name, seed, smooth=smooth)
    return np.log((bare.error_m + 1e-6) / bare.radius_m), np.full(len(bare.error_m), 1 - np.mean(correlations))


def fit_radius():
    """Quantile regression of the log error over the cloud's radius, on how independent the beams are."""
    # Each journey has its own city, since a city's luck is much the same in every trial.
    live, smoothed, with_fixes = groups = [], [], []
    for seed, name in enumerate(RADIUS_JOURNEYS * list(trials.CLEAN)):
        live.append(radius_terms(name, seed, False))
        (with_fixes if trials.TRIALS[name].has_gnss else smoothed).append(radius_terms(name, seed, True))
    terms = [np.concatenate(group, axis=1) for group in groups]

    def fit(log_factor):
        levels, loss = [], 0.0
        for excess, independence in terms:
            levels.append(np.quantile(rest := excess - log_factor * independence, COVERAGE))
            loss += np.maximum(COVERAGE * (rest - levels[-1]), (COVERAGE - 1) * (rest - levels[-1])).sum()
        return loss, *levels[:2], levels[2] - levels[1], log_factor

    return dict(zip(RADIUS, np.exp(min(map(fit, np.arange(-0.9, 0.01, 0.01)))[1:]), strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=2, help="0 calibrates the radius alone")
    parser.add_argument("--pairs", type=int, default=500, help="of runs in a round")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep-radius", action="store_true")
    parser.add_argument("--surveys", action="store_true")
    arguments, path = parser.parse_args(), Path(params.__file__)
    lines, random = path.read_text().splitlines(), np.random.default_rng(arguments.seed)
    fitted = fitted_lines(lines, arguments.surveys)

    def adopt(values):
        for name, value in values.items():
            match = LINE.fullmatch(line := lines[fitted[name][0]])
            lines[fitted[name][0]] = line[: match.start(3)] + repr(float(f"{value:.3g}")) + line[match.end(3) :]
            trials.set_parameter(name, float(f"{value:.3g}"))
        path.write_text("\n".join(lines) + "\n")

    factors = {name: factor for name, (_, factor) in fitted.items() if name not in RADIUS}
    for _ in range(arguments.rounds):
        adopt(fit_round(factors, survey_trials.loss if arguments.surveys else simulated_loss, arguments.pairs, random))
    if not (arguments.keep_radius or arguments.surveys):
        adopt(fit_radius())


if __name__ == "__main__":
    main()
