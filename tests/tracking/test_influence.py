import numpy as np
import pytest

from cellfix.site.frame import LocalFrame
from cellfix.tracking import params
from cellfix.tracking.particles import Particles
from cellfix.tracking.sensors.beam_angle.influence import SiteInfluence

COUNT = 64


def after(gains, sites_before=0, later_s=0.0):
    """The particles' weights after these log likelihoods from one site."""
    particles = Particles(COUNT, LocalFrame(0, 0), 0.0, np.random.default_rng(0), 0)
    influence = SiteInfluence(particles)
    for site in range(sites_before):
        influence.hear(particles, site)
        influence.weigh(particles, site, np.linspace(0, -20, COUNT, dtype=np.float32))
    particles.log_weight[:], particles.time_s = 0, later_s
    for gain in gains:
        particles.normalise()
        influence.hear(particles, 99)
        influence.weigh(particles, 99, gain.astype(np.float32))
    particles.normalise()
    return particles.weight


def reports(count, seed=0):
    return -np.random.default_rng(seed).uniform(0.5, 1.5, (count, 1)) * np.linspace(0, 1, COUNT)


@pytest.mark.parametrize("count", [1, 8, 100])
def test_it_is_within_a_factor_of_two_of_the_mixture(count):
    as_listed = np.exp(reports(count).sum(0))
    mixture = as_listed + np.exp(-params.SITE_INFLUENCE_LOG_ODDS) * as_listed.mean()
    assert np.abs(np.log(after(reports(count)) * mixture.sum() / mixture)).max() < np.log(2)


def test_a_further_site_counts_in_full_until_another_has_gone():
    exact, full = np.exp(reports(20).sum(0)), params.BOUNDED_SITES
    assert after(reports(20), full) == pytest.approx(exact / exact.sum(), rel=1e-2)
    assert after(reports(20), full, params.SITE_IS_GONE_AFTER_S) == pytest.approx(after(reports(20)), rel=1e-3)
