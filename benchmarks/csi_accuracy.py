"""The default network on one site: its error, and what it does with CSI that it should not trust.

python benchmarks/csi_accuracy.py WORK --site SITE.json          trains both models, as `make models` does
python benchmarks/csi_accuracy.py WORK --site etoile --shipped
"""

from dataclasses import replace

import numpy as np
from csi_study import (
    SCORES,
    TRAINING_POSITIONS,
    header,
    parser_for,
    received,
    row,
    safe_share,
    scores,
    traced,
    trained,
)

from cellfix.csi import shipped
from cellfix.csi.impairments import Impairments
from cellfix.csi.locator import Locator
from cellfix.csi.model import load_model
from cellfix.site.stations import Station, read_site

MINUTES = {"radio": 8, "ideal": 2}


def elsewhere(site):
    """The same radios on a ring in another city."""
    scene, (east, north) = ("etoile", (0, 20)) if site.scene == "munich" else ("munich", (25, 105))
    turns = np.linspace(0, 2 * np.pi, len(site.stations), endpoint=False)
    places = np.column_stack([east - 120 * np.sin(turns), north - 120 * np.cos(turns), np.full(len(turns), 32)])
    stations = tuple(
        Station(name=str(turn), position_m=tuple(place), azimuth_deg=np.degrees(turn))
        for turn, place in zip(turns, places, strict=True)
    )
    area = {"area_min_m": (east - 100, north - 100, 0), "area_max_m": (east + 100, north + 100, 30)}
    return site.model_copy(update={"scene": scene, "stations": stations, **area})


def doubtful(test, other, impairments):
    """Each kind of CSI that a model was not trained for, with its true positions."""
    yield "Noise alone", test, received(test, Impairments(transmit_dbm=-100))
    yield "Another city", other, received(other, impairments)
    csi, rng = received(test, impairments), np.random.default_rng(0)
    order = rng.random(csi.shape[:2]).argsort(axis=1)
    yield "Shuffled stations", test, csi[np.arange(len(csi))[:, None], order]
    for sample, (one, another) in zip(csi, order[:, :2], strict=True):
        sample[[one, another]] = sample[[another, one]]
    yield "Two stations swapped", test, csi
    yield "Conjugated", test, received(test, impairments).conj()
    turns = rng.normal(0, 4e-9, (csi.shape[1], 1, 1)) * test.site.offsets_hz
    yield "Cables changed by 4 ns", test, received(test, impairments) * np.exp(-2j * np.pi * turns).astype("F")
    array = test.site.array.model_copy(update={"spacing_wavelengths": 1.1 * test.site.array.spacing_wavelengths})
    for kind, change in {
        "Band 25% wider": {"bandwidth_hz": 1.25 * test.site.bandwidth_hz},
        "Array 10% wider in wavelengths": {"array": array},
    }.items():
        yield kind, test, received(replace(test, site=test.site.model_copy(update=change)), impairments)
    yield "The other model's channel", test, received(test, None if impairments else Impairments())
    yield (
        "Clock errors and no noise",
        test,
        received(test, Impairments(transmit_dbm=300, gain_error_db=0, missing_share=0)),
    )


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--site", required=True)
    parser.add_argument("--shipped", action="store_true")
    parser.add_argument("--test-positions", type=int, default=5000)
    arguments = parser.parse_args()
    site, work = read_site(shipped.site_file(arguments.site)), arguments.work
    test = traced(site, work, "test", arguments.test_positions)
    other = traced(elsewhere(site), work, "test", arguments.test_positions, "elsewhere-")
    if arguments.shipped:
        models = dict(zip(MINUTES, map(load_model, shipped.MODELS), strict=True))
    else:
        data = traced(site, work, "train", TRAINING_POSITIONS)
        models = {
            name: trained(data, work / f"{name}.model", minutes=minutes, impairments={} if name == "radio" else None)
            for name, minutes in MINUTES.items()
        }
    header("Channel", "Minutes", "Samples seen", *SCORES)
    shares = {}
    for name, model in models.items():
        locator, impairments, last = Locator(model), model.description.impairments, model.description.history[-1]
        fixes = locator.locate(received(test, impairments))
        row(name, f"{last.wall_s / 60:.0f}", f"{last.samples_seen:,}", *scores(fixes, test))
        for kind, data, csi in doubtful(test, other, impairments):
            fixes = locator.locate(csi)
            shares.setdefault(kind, []).append(f"{safe_share(fixes, data):.1%} ({np.mean(fixes.status != 'ok'):.0%})")
    header("No position or inside the radius (no position)", *models)
    for kind, cells in shares.items():
        row(kind, *cells)


if __name__ == "__main__":
    main()
