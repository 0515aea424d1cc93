"""The site, models and samples that come with the package; `make models` rebuilds them.

All are simulated in Sionna's Arc de Triomphe scene (© OpenStreetMap contributors, ODbL).
"""

from pathlib import Path

from cellfix.storage import PathLike

FOLDER = Path(__file__).parent
MODELS = ("etoile", "etoile-ideal")
SITE, SAMPLES = FOLDER / "etoile.json", FOLDER / "samples.h5"


def model_file(name: PathLike) -> Path:
    """A file of that name if there is one, or else the shipped model."""
    return FOLDER / f"{name}.model" if str(name) in MODELS and not Path(name).is_file() else Path(name)


def site_file(name: PathLike) -> Path:
    return SITE if str(name) == SITE.stem and not Path(name).is_file() else Path(name)
