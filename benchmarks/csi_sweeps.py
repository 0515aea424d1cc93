"""The default network beside CMANet and fingerprinting: error against SNR, clock error, missing stations and labels.

    python benchmarks/csi_sweeps.py WORK

The first three sweeps test fixed models, trained with the default impairments. The last trains at each size.
"""

import numpy as np
from csi_study import (
    TRAINING_POSITIONS,
    errors_m,
    figures,
    first_of,
    header,
    parser_for,
    received,
    row,
    safe_share,
    traced,
    trained,
)
from fingerprints import Fingerprints

from cellfix.csi import shipped
from cellfix.csi.impairments import Impairments
from cellfix.csi.locator import Locator
from cellfix.csi.model import load_model
from cellfix.csi.watch import Watch

LABELS = (1000, 10_000, 100_000, 1_000_000)
METHODS = ("Default", "CMANet", "Fingerprints")


def conditions(test):
    """A label and the CSI for each point of the first three sweeps."""
    power = np.mean(np.abs(received(test, None)) ** 2, axis=(2, 3))
    for transmit_dbm in (20, 10, 0, -10, -20):
        impairments = Impairments(transmit_dbm=transmit_dbm)
        snr_db = 10 * np.log10(np.median(power[power > 0]) / impairments.noise_power(test.site))
        yield f"SNR {snr_db:.0f} dB" + ", as trained" * (impairments == Impairments()), received(test, impairments)
    for clock_ns in (0, 3, 10, 50):
        yield f"station clocks {clock_ns} ns", received(test, Impairments(station_clock_s=clock_ns * 1e-9))
    for missing in range(4):
        csi = received(test, Impairments(missing_share=0))
        csi[np.random.default_rng(0).random(csi.shape[:2]).argsort(axis=1) < missing] = 0
        yield f"{missing} of {csi.shape[1]} stations missing", csi


def scored(model, csi, test):
    fixes = Locator(model).locate(csi, Watch(model.description.site, None))  # the network alone
    return f"{figures(errors_m(fixes.position_m, test))}, {safe_share(fixes, test):.0%}"


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--label-minutes", type=float, default=0.5, help="the training at each size, for both networks")
    arguments = parser.parse_args()
    work, default = arguments.work, load_model("etoile")
    data = traced(shipped.SITE, work, "train", TRAINING_POSITIONS)
    test, tuning = traced(shipped.SITE, work, "test", 1000), traced(shipped.SITE, work, "tune", 400)
    minutes = round(default.description.history[-1].wall_s / 60)
    cmanet = trained(data, work / "cmanet-radio.model", network="cmanet", minutes=minutes)
    database = Fingerprints(first_of(data, LABELS[-1]), default.description.scaling)
    nearest = {count: database.tuned(received(tuning, Impairments()), tuning, count) for count in LABELS}

    header("Condition", *METHODS)
    for label, csi in conditions(test):
        row(
            label,
            scored(default, csi, test),
            scored(cmanet, csi, test),
            figures(errors_m(nearest[LABELS[-1]](csi), test)),
        )
    header("Labelled positions", *METHODS)
    csi = received(test, Impairments())
    for count in LABELS:
        models = [
            trained(
                first_of(data, count), work / f"{name}-{count}.model", network=name, minutes=arguments.label_minutes
            )
            for name in ("geometric", "cmanet")
        ]
        row(f"{count:,}", *(scored(model, csi, test) for model in models), figures(errors_m(nearest[count](csi), test)))


if __name__ == "__main__":
    main()
