"""Fine-tuning the shipped model on 1,000 labelled samples from a changed site.

    python benchmarks/csi_adapt.py WORK

Marble walls become brick, metal roofs concrete, and the concrete ground wet soil. Each antenna has a fixed phase error
and each station a fixed delay. The samples are a recording: their noise and clocks are drawn once.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
from csi_study import SCORES, header, parser_for, received, row, scores, traced, trained

from cellfix.csi import shipped
from cellfix.csi.impairments import Impairments
from cellfix.csi.locator import Locator
from cellfix.csi.model import load_model
from cellfix.simulation.raytrace.backend import load_sionna
from cellfix.site.stations import read_site

MATERIALS = {"concrete": "wet_ground", "metal": "concrete", "marble": "brick"}
PHASE_DEG, DELAY_NS = 20, 10  # standard deviations


def changed_site(work):
    original = Path(load_sionna().scene.etoile)
    text = original.read_text().replace('value="meshes/', f'value="{original.parent}/meshes/')
    for old, new in MATERIALS.items():
        text = text.replace(f'name="type" value="{old}"', f'name="type" value="{new}"')
    work.mkdir(parents=True, exist_ok=True)
    (scene := work / "changed.xml").write_text(text)
    return read_site(shipped.SITE).model_copy(update={"scene": str(scene.resolve())})


def recorded(data, seed):
    rng, (stations, antennas, _) = np.random.default_rng(0), data.site.csi_shape
    turns = rng.normal(0, PHASE_DEG / 360, (stations, antennas, 1))
    turns = turns - rng.normal(0, DELAY_NS * 1e-9, (stations, 1, 1)) * data.site.offsets_hz
    return replace(data, channels=received(data, Impairments(), seed) * np.exp(2j * np.pi * turns).astype(np.complex64))


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--role", choices=("test", "tune"), default="test", help="which positions to score")
    arguments = parser.parse_args()
    work, start = arguments.work, load_model("etoile")
    site = changed_site(work)
    labelled = recorded(traced(site, work, "train", 1000, "changed-"), 1)
    test = recorded(traced(site, work, arguments.role, 3000, "changed-"), 2)
    models = {
        "`etoile`, not adapted": start,
        "the 1,000 samples alone": trained(labelled, work / "alone.model"),
        "`--from etoile`": trained(labelled, work / "adapted.model", start=start),
    }
    header("Model", *SCORES)
    for label, model in models.items():
        row(label, *scores(Locator(model).locate(test.channels), test))


if __name__ == "__main__":
    main()
