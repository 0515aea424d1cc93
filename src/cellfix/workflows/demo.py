"""The whole product on simulated beams, powers and CSI."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from cellfix.csi import shipped
from cellfix.csi.dataset import open_dataset
from cellfix.csi.impairments import Impairments
from cellfix.csi.locator import Locator
from cellfix.evaluation.figures import draw_error_cdfs, draw_tracks, save_figure
from cellfix.evaluation.scores import Scores, errors, evaluate, summarise_table
from cellfix.formats.csi.tables import write_csi_fixes
from cellfix.formats.plain import write_survey
from cellfix.formats.tracks import write_track
from cellfix.maps.protractor import map_from_surveys
from cellfix.maps.reports import ReportLog
from cellfix.simulation.city import CitySettings
from cellfix.simulation.powers import MacroSettings
from cellfix.simulation.radio import RadioSettings
from cellfix.simulation.scenario import GnssSettings, simulate
from cellfix.simulation.synthetic import synthetic_surveys
from cellfix.simulation.walks import WalkSettings
from cellfix.site.frame import Floats
from cellfix.storage import PathLike
from cellfix.tracking.fixes import FixLog
from cellfix.workflows.calibrate import calibrate
from cellfix.workflows.report import write_report
from cellfix.workflows.simulate import claim_folder, write_scenario
from cellfix.workflows.track import track

TITLE = "Simulated walk, synthetic beam pattern"
_METHODS = {
    "Algorithm 1": ("mm-noloc", False),
    "cellfix, live": ("default", False),
    "cellfix, smoothed": ("default", True),
}


def demo(folder: PathLike, seed: int = 0) -> dict[str, Scores]:
    """Write the inputs, a track, demo.png and report.html into a folder, and return each method's scores."""
    with claim_folder(folder) as staging:
        return _demo(staging, seed)


def _demo(folder: Path, seed: int) -> dict[str, Scores]:
    # The gNBs along the walk are not the surveyed ones, as in real use.
    surveys = synthetic_surveys(7, np.random.default_rng(seed))
    beam_map = map_from_surveys(surveys[:4])
    scenario = simulate(
        surveys[4:],
        walks=1,
        city=CitySettings(blocks=4, spacing_m=90, gnb_share=0.9, azimuth_error_deg=2),
        walk=WalkSettings(duration_s=420, duration_spread=0, stops_per_minute=0.2),
        radio=RadioSettings(blockage=0.15, persistence_m=1.5, wild_share=0.02),
        gnss=GnssSettings(accuracy_m=10, outlier_share=0.02),
        seed=seed,
    )
    write_scenario(scenario, folder)
    write_survey(surveys[0], folder / "survey.csv")
    beam_map.save(folder / "synthetic.map")

    cells, buildings = scenario.city.cells, scenario.city.buildings()
    tracks = {
        label: track(
            scenario.log,
            cells,
            beam_map,
            fixes=scenario.start,
            buildings=buildings,
            method=method,
            smooth=smooth,
            seed=seed,
        )
        for label, (method, smooth) in _METHODS.items()
    }
    tables = {label: errors(each, scenario.truth) for label, each in tracks.items()}
    best = tracks["cellfix, smoothed"]
    write_track(best, folder / "track.csv")
    figure = Figure((12, 5.5), layout="constrained")
    figure.suptitle(TITLE)
    left, right = figure.subplots(1, 2)
    (truth,) = scenario.truth.devices.values()
    draw_tracks(left, truth, {label: each.table for label, each in tracks.items()}, cells, buildings)
    draw_error_cdfs(right, {label: table["error_m"] for label, table in tables.items()})
    save_figure(figure, folder / "demo.png")
    write_report(
        best,
        Path(folder, "report.html"),
        truth=scenario.truth,
        gnss=scenario.gnss,
        cells=cells,
        buildings=buildings,
        title=TITLE,
    )
    return {label: summarise_table(table) for label, table in tables.items()}


def powers_demo(folder: PathLike, seed: int = 0) -> Scores:
    """Map a town's signal powers from some drives into powers.map, and track another into powers-track.csv."""
    campaign = simulate(
        synthetic_surveys(1, np.random.default_rng(seed)),
        walks=7,
        city=CitySettings(blocks=2, spacing_m=120),
        walk=WalkSettings(duration_s=200, duration_spread=0, pace_mps=7, rate_hz=1),
        radio=RadioSettings(range_m=0.1),  # so only the macro network is heard
        macro=MacroSettings(),
        seed=seed,
    )
    *survey, drive = campaign.log.devices.items()
    beam_map = calibrate(ReportLog(dict(survey))).beam_map
    result = track(ReportLog(dict([drive])), beam_map=beam_map, seed=seed)
    with claim_folder(folder) as staging:
        beam_map.save(staging / "powers.map")
        write_track(result, staging / "powers-track.csv")
    return evaluate(result, FixLog({drive[0]: campaign.truth.devices[drive[0]]}))


def csi_demo(folder: PathLike, seed: int = 0) -> Floats:
    """Locate the shipped samples through an imperfect radio into csi-fixes.csv, and return the 3D errors in metres."""
    data, locator = open_dataset(shipped.SAMPLES), Locator.load(shipped.FOLDER / "etoile.model")
    csi = data.csi(np.arange(len(data)))
    Impairments().apply(data.site, csi, np.random.default_rng(seed))
    fixes = locator.locate(csi)
    with claim_folder(folder) as staging:
        write_csi_fixes(fixes, staging / "csi-fixes.csv", data.samples, data.site.origin)
    return np.linalg.norm(fixes.position_m - data.position_m, axis=1)
