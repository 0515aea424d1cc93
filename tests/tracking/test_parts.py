"""Each part of the model does its job: a cost that it should lower is measured with it and with it switched off."""

from dataclasses import replace

import numpy as np
import pytest
import shapely

import cellfix
from cellfix import Beam, Position
from cellfix.evaluation.scores import errors
from cellfix.maps.map import angle_bin
from cellfix.simulation.faults import Faults, with_faults
from cellfix.site.buildings import Buildings
from cellfix.site.cells import Cells
from cellfix.site.frame import LocalFrame
from cellfix.tracking import params
from cellfix.tracking.filter import Filter
from cellfix.tracking.integrity import IntegrityMonitor
from cellfix.tracking.methods import build_model
from cellfix.tracking.model import Scales
from cellfix.tracking.motion.kernels import PACE, VEHICLE
from cellfix.tracking.motion.manoeuvring import Manoeuvring
from cellfix.tracking.particles import BASE_ROWS, EAST, EAST_MPS, MOVING, NORTH, NORTH_MPS, Particles, Summary
from cellfix.tracking.parts import NO_HINTS, Evidence, Places
from cellfix.tracking.priors.buildings import BuildingPrior
from cellfix.tracking.sensors.beam_angle.adaptation import Adaptation
from cellfix.tracking.sensors.beam_angle.detection import DetectionModel, Presence
from cellfix.tracking.sensors.beam_angle.influence import SiteInfluence
from cellfix.tracking.sensors.beam_angle.neighbourhood import Neighbourhood, Panel
from cellfix.tracking.sensors.beam_angle.persistence import Persistence
from cellfix.tracking.sensors.beam_angle.sector_edges import SectorEdges
from cellfix.tracking.sensors.beam_angle.sheet_errors import SheetErrors
from cellfix.tracking.sensors.beam_angle.site_detections import SiteDetections
from cellfix.tracking.sensors.beam_angle.tables import robust
from cellfix.tracking.world import World, ground_around

FRAME, NEVER, COUNT = LocalFrame(48.85, 2.35), 1e9, 4096
FIELD = {"blockage": 0.2, "persistence_m": 2.5, "wild_share": 0.03}
AT_REST = Summary(*[0.0] * len(Summary._fields))
CASES = []


def part(**off):
    """Register a cost, with the parameters that switch its part off. WALK__x is the field x of WALK."""
    return lambda cost: CASES.append(pytest.param(cost, off, id=cost.__name__))


def crossroads(cells=None, beam_map=None):
    """Streets 16 m wide that cross at the origin, between blocks of 100 m."""
    sides_m = np.array([[8.0, 108], [-108, -8]])
    corners = [np.array(FRAME.to_geodetic(east_m, north_m)) for east_m in sides_m for north_m in sides_m]
    return World.of(cells, beam_map, Buildings(np.array([shapely.box(*each[::-1].T.ravel()) for each in corners])))


def panels(*places_m):
    """PCIs from 0, all facing east."""
    count, place = len(places_m), FRAME.to_geodetic(*np.transpose(places_m).astype(float))
    return Cells(
        np.arange(count, dtype=np.int32), *place, np.full(count, 90.0), np.full(count, -1), *[("",) * count] * 2
    )


def blank_cloud():
    return Particles(COUNT, FRAME, 0.0, np.random.default_rng(0), 0)


def travelled(seconds, world=None, vehicle=0, east_m=0, velocity_mps=(1.3, 0), pace_mps=1.3):
    """The state of a cloud that set off as one."""
    motion, particles = Manoeuvring(world or World.of(None, None), vehicle), blank_cloud()
    motion.attach(particles)
    motion.reframe(particles)
    motion.seed(particles, state := particles.state, Places(FRAME, np.zeros((2, COUNT))))
    state[EAST], state[MOVING], state[BASE_ROWS + PACE] = east_m, 1, pace_mps
    state[EAST_MPS], state[NORTH_MPS] = velocity_mps
    for _ in range(int(seconds / 0.5)):
        motion.predict(particles, 0.5, NO_HINTS)
    return state


def rarity(which):
    """How many particles it takes to have one like this."""
    return COUNT / (np.sum(which) + 0.5)


def heading_deg(state):
    return np.abs(np.degrees(np.arctan2(state[NORTH_MPS], state[EAST_MPS])))


@part(WALK__switch_rate=0.0)
def a_walker_may_board_a_vehicle(_):
    return rarity(travelled(20)[BASE_ROWS + VEHICLE] > 0)


@part(WALK__sudden_stop_rate=0.0)
def a_walker_may_stop(_):
    return rarity(travelled(10)[MOVING] == 0)


@part(WALK__corner_turn_rate=0.0)
def a_walker_may_take_a_side_street(_):
    state = travelled(30, crossroads(), east_m=-10)
    return rarity((np.abs(state[NORTH]) > 15) & (np.abs(state[EAST]) < 8))


@part(ALIGN_RATES=(0.0, 0.0))
def a_vehicle_follows_its_street(_):
    return np.median(heading_deg(travelled(3, crossroads(), 1, -90, (7, 1))))


@part(WALK__veer_rate=0.0)
def a_walker_may_veer(_):
    return rarity(np.abs(heading_deg(travelled(10)) - 15) < 7)


@part(WALK__slip_rate=0.0)
def a_logger_may_lose_part_of_a_walk(_):
    state = travelled(10)
    return rarity((state[EAST] > 40) & (state[BASE_ROWS + VEHICLE] == 0))


@part(WALK__settle_rate=0.0)
def a_walker_returns_to_a_pace(_):
    return abs(np.median(travelled(20, velocity_mps=(1.8, 0))[EAST_MPS]) - 1.3)


@part(WALK__noise_spread=0.0)
def some_walkers_are_unsteady(_):
    return rarity(np.abs(np.abs(travelled(2)[EAST_MPS] - 1.3) - 0.25) < 0.05)


@part(DRIVE__noise_spread=0.0)
def some_vehicles_accelerate_hard(_):
    return rarity(np.abs(travelled(1, vehicle=1, velocity_mps=(10, 0))[EAST_MPS] - 13) < 1)


@part(DRAWS_PER_ANGLE=NEVER)
def draws_from_one_angle_count_less_and_less(town):
    persistence, panel = Persistence(), Panel(0, -50, 0, 90, town.map)
    for step in range(30):
        link = persistence.link(0, step / 5)
        exponent = persistence.temper(link, panel, Beam(step / 5, 0, step % 3), AT_REST).exponent
        persistence.record(link, step % 3, step / 5, 0.3, AT_REST)
    return exponent


def after_sticky_beams(town, *changes_every):
    """What is learned from a minute in which the beam changes at every nth report, and then 2 s at another rate."""
    persistence, panel, particles = Persistence(), Panel(0, -50, 0, 90, town.map), blank_cloud()
    particles.state[MOVING], particles.state[EAST_MPS] = 1, np.repeat([1.3, 8], COUNT // 2)
    for steps, every in zip((range(300), range(300, 310)), changes_every, strict=False):
        for step in steps:
            link, beam = persistence.link(0, step / 5), Beam(step / 5, 0, step // every % 7)
            tempering = persistence.temper(link, panel, beam, AT_REST)
            persistence.record(link, beam.ssb, beam.time_s, 0.1, AT_REST)
        particles.log_weight[:] = 0
        persistence.weigh_speeds(particles)
    return tempering, np.exp(particles.log_weight[0] - particles.log_weight[-1])


@part(SPEED_EXPONENT=0.0)
def beams_that_start_to_change_faster_mean_a_vehicle(town):
    return after_sticky_beams(town, 10, 1)[1]


@part(SPEED_EXPONENT=0.0)
def beams_that_change_as_before_mean_no_vehicle(town):
    return 1 / after_sticky_beams(town, 10, 10)[1]


@part(STICKY_EXPONENT=1.0)
def sticky_beams_count_for_less(town):
    return after_sticky_beams(town, 10)[0].exponent ** 2


@part(TABLE_EXPONENT=1.0)
def a_rare_beam_is_less_of_a_surprise_from_another_gnb(_):
    return 1 / robust(np.array([[[0.97, 0.03, *[0] * 62]]]).T, flatten=True)[1, 0]


@part(SURVEY_WORTH_PANELS=NEVER)
def a_beam_heard_from_other_panels_is_expected_of_the_next(town):
    adaptation = Adaptation()
    for row in 20 * [0, 1, 2]:
        adaptation.count(Panel(row, -50, 0, 90, town.map), 40, 1.0, AT_REST, 0.0)
    return 1 / adaptation.tables_for(Panel(3, 0, 0, 0, town.map)).probability[40, angle_bin(np.zeros(1))[0]]


@part(SECTOR_DECORRELATION_M=NEVER)
def a_device_that_goes_on_hearing_a_panel_is_in_its_sector(town):
    flat = replace(town.map, probability=np.full_like(town.map.probability, 1 / 64))
    tracker = Filter(build_model(World.of(panels((0, 0)), flat)), 0)
    tracker.absorb(Position(0, FRAME.lat, FRAME.lon, 40))
    for step in range(1, 20):
        tracker.absorb(Beam(step / 5, 0, step % 7))
    particles = tracker.particles
    particles.normalise()
    off_axis_deg = np.abs(np.degrees(np.arctan2(particles.state[NORTH], particles.state[EAST])))
    return particles.weight @ (np.abs(off_axis_deg - 72) < 6)


@part(MOST_EDGE_LOG_ODDS=0.0)
def handovers_at_the_listed_edges_sharpen_them(_):
    edges = SectorEdges()
    for _ in range(50):
        edges.learn(0.95, 0.6, 1.0)
    return 1 - edges.sharp_share


@part(MAP_WORTH_DRAWS=NEVER)
def a_beam_that_a_panel_favours_is_less_sign_of_a_stop(town):
    """The map gives it a tenth of the draws, and it has had most of them."""
    persistence, panel = Persistence(), Panel(0, -50, 0, 90, town.map)
    for step in range(200):
        link, beam = persistence.link(0, step / 5), Beam(step / 5, 0, int(step % 20 < 4))
        persistence.temper(link, panel, beam, AT_REST)
        _, static_log_odds = persistence.record(link, beam.ssb, beam.time_s, 0.1, AT_REST)
    return static_log_odds


@part(STOP_EXPONENT=0.0)
def beams_that_stop_changing_mean_a_stop(town):
    scenario = town.walks(radio=FIELD, walk={"duration_s": 30})
    reports = scenario.log.devices["walk000"]
    last = reports[reports.time_s == reports.time_s[-1]]
    log = type(reports).merged([reports, *(replace(last, time_s=last.time_s + step / 5) for step in range(1, 70))])
    log = replace(scenario.log, devices={"walk000": log})
    return cellfix.track(log, scenario.city.cells, town.map, fixes=scenario.start).table["speed_mps"][-1]


def odds_after_detections(world, places_m, heard, rounds, lone_hearings=0):
    """For the first of two places against the second, from the last round alone, after hearing these sites."""
    particles = blank_cloud()
    sites = SiteDetections(DetectionModel(), SheetErrors(), SiteInfluence(particles))
    particles.state[: NORTH + 1] = np.repeat(np.transpose(places_m), COUNT // 2, axis=1)
    particles.predicted = AT_REST._replace(radius95_m=100)
    for _ in range(lone_hearings):
        sites.model.count_heard(1)
    around = Neighbourhood(world, FRAME, ground_around(world, FRAME))
    for _ in range(rounds):
        particles.log_weight[:] = 0
        for row in heard:
            sites.hear(row, 0.0, 0.0)
        sites.weigh(particles, around, 6.0, 1.0)
    return np.exp(particles.log_weight[0] - particles.log_weight[-1])


@part(HEARING_EXPONENT=0.0)
def a_site_that_is_heard_is_near(town):
    return odds_after_detections(World.of(panels((-30, 0)), town.map), [(250, 0), (0, 0)], [0], 1)


@part(SILENCE_EXPONENT=0.0)
def a_site_that_is_silent_is_far(town):
    return odds_after_detections(World.of(panels((-30, 0)), town.map), [(0, 0), (250, 0)], [], 1)


def test_a_site_that_appears_favours_the_particles_that_just_came_into_its_sight(town):
    """They walk south at 2 m/s into a street that it looks along. The truth is a simulation of the link's luck."""
    world, model, particles = crossroads(panels((-60, 0)), town.map), DetectionModel(), blank_cloud()
    site = Neighbourhood(world, FRAME, ground_around(world, FRAME)).sites[0]
    particles.state[MOVING], particles.state[NORTH_MPS] = 1, -2
    particles.state[NORTH] = np.resize([20, 7, -2.5], COUNT)  # still hidden, just in sight, and long in sight
    near, far = model.chance_at(60), params.HEARD_FAR_AWAY
    hidden, random = far + model.leak * (near - far), np.random.default_rng(0)
    luck, new_luck, redraw = random.random((3, 400_000, 1))
    silent, heard = luck > [hidden, hidden, near], np.where(redraw < 0.7, luck, new_luck) < [hidden, near, near]
    found = model.likelihood(particles, site, Presence(True, False, 2.5, 0.7), 1.0).log_likelihood
    assert np.exp(found[:3]) == pytest.approx((silent & heard).sum(0) / silent.sum(0), rel=0.04)
    assert found.argmax() == 1


@part(CROWDED_SHARE=0.0)
def a_log_of_the_serving_cell_says_nothing_of_a_farther_site(town):
    """Both places are 50 m from the serving site. The other is within reach of the second alone, but farther."""
    world = World.of(panels((0, 0), (-40, 110)), town.map)
    return abs(np.log(odds_after_detections(world, [(35, -35), (35, 35)], [0], 1, lone_hearings=12)))


@part(OFF_AIR_ODDS=0.0)
def a_site_that_stays_silent_is_off(town):
    return odds_after_detections(World.of(panels((-30, 0)), town.map), [(250, 0), (0, 0)], [], 30)


@part(SITE_INFLUENCE_LOG_ODDS=NEVER)
def one_site_cannot_rule_a_place_out(town):
    """Its beams all point east, and the fix is to its north-east."""
    tracker = Filter(build_model(World.of(panels((0, 0)), town.map)), 0)
    tracker.absorb(Position(0, *FRAME.place(30, 15), 25))
    favourites = town.map.probability[0, angle_bin(np.zeros(1))[0]].argsort()[-2:].tolist()
    for step in range(1, 60):
        tracker.absorb(Beam(step / 5, 0, favourites[step % 2]))
    (particles := tracker.particles).normalise()
    return 1e-3 / (particles.weight @ (particles.state[NORTH] > 0.6 * particles.state[EAST]) + 1e-9)


def odds_against_indoors(seconds):
    prior, particles = BuildingPrior(crossroads()), blank_cloud()
    prior.attach(particles)
    prior.reframe(particles)
    particles.state[: NORTH + 1, 0] = 30
    for _ in range(seconds):
        prior.weigh(particles, 1.0, 1.3)
    return np.exp(float(particles.log_weight[1] - particles.log_weight[0]))


@part(INDOOR_PENALTY_PER_S=0.0, COVERED_PENALTY_PER_S=0.0)
def devices_keep_out_of_buildings(_):
    return 1 / odds_against_indoors(1)


@part(WALL_LOG_ODDS=NEVER)
def a_footprint_may_be_passable(_):
    return odds_against_indoors(10)


def mean_error_m(town, duration_s, seed=0, **faults):
    scenario = town.walks(radio=FIELD, walk={"duration_s": duration_s}, seed=seed)
    given = with_faults(scenario, Faults(**faults), seed)
    track = cellfix.track(given.log, given.cells, town.map, fixes=given.fixes, buildings=given.buildings)
    return errors(track, given.truth)["error_m"].mean()


@part(COMMON_ERROR_SHARE=1e-30)
def all_azimuths_may_be_off(town):
    return mean_error_m(town, 100, azimuth_error_deg=20)


@part(TURNED_SITE_SHARE=1e-20, MISPLACED_SITE_SHARE=1e-20)
def sites_may_be_turned(town):
    return mean_error_m(town, 60, swapped_share=0.4)


@part(WRONG_START_SHARE=0.0)
def the_start_may_be_wrong(town):
    return sum(mean_error_m(town, 8, seed, start_error_m=80) for seed in range(3))


def test_a_start_is_doubted_as_far_as_the_first_beam_contradicts_it(town):
    def challenge(ssb):
        tracker = Filter(build_model(World.of(panels((-40, 0)), town.map)), 0)
        tracker.absorb(Position(0, FRAME.lat, FRAME.lon, 3))
        return tracker.model.sensors[0].weigh(tracker.particles, Beam(0, 0, int(ssb))).challenge

    ahead, aside = town.map.probability[0, angle_bin(np.array([0.0, 45]))].argmax(1)
    assert 2 * challenge(ahead) < params.WRONG_START_SHARE < challenge(aside) / 2


@part(CHALLENGE_LOG_ODDS=NEVER)
def new_particles_are_tried_before_the_cloud_is_given_up(_):
    monitor = IntegrityMonitor()
    monitor.add(Evidence(lost_log_odds=params.SEARCH_LOG_ODDS / 2))
    return 1 / (monitor.challenge() + 1e-6)


@part(WIDENING_M=0.0)
def the_radius_widens_before_the_cloud_is_given_up(_):
    monitor = IntegrityMonitor()
    monitor.add(Evidence(lost_log_odds=params.ALERT_LOG_ODDS / 2, lost_distance_m=100))
    return 1 / monitor.assess(10, 0, Scales())[0]


@part(AGREEMENT_EXPONENT=1.0)
def a_beam_that_fits_is_weak_evidence_of_being_right(town):
    scenario = town.walks(walk={"duration_s": 10})
    tracker, reports = Filter(build_model(World.of(scenario.city.cells, town.map)), 0), scenario.log.devices["walk000"]
    tracker.absorb(Position(reports.time_s[0], reports.lat[0], reports.lon[0], 3))
    sensor, beam = tracker.model.sensors[0], Beam(reports.time_s[0], int(reports.pci[0]), int(reports.ssb[0]))
    return -sensor.weigh(tracker.particles, beam).lost_log_odds


@part(FAULT_RATE=0.0, FAULT_AFTER_JUMP=0.0)
def a_receiver_may_be_pulled_aside(town):
    return mean_error_m(town, 75, reflection_m=40)


@part(FROZEN_ODDS=(1e-20, 1e-20))
def a_receiver_may_freeze(town):
    return mean_error_m(town, 50, frozen_after_s=20)


@part(FAULT_CHALLENGE=0.0)
def fixes_that_were_set_aside_are_tried_again(town):
    """The beams are no help here, so only the fixes can put particles where they are."""
    flat = replace(town.map, probability=np.full_like(town.map.probability, 1 / 64))
    tracker = Filter(build_model(World.of(panels((-30, 0)), flat)), 0)
    for second in range(16):
        tracker.absorb(Position(second, *FRAME.place(second + 60 * (second > 10), 0), 3))
        tracker.absorb(Beam(second + 0.5, 0, second % 7))
    return rarity(tracker.particles.state[EAST] > 65)


@pytest.mark.parametrize(("cost", "off"), CASES)
def test_a_part_lowers_its_cost(town, monkeypatch, cost, off):
    with_it = cost(town)
    for name, value in off.items():
        outer, _, field = name.partition("__")
        monkeypatch.setattr(params, outer, getattr(params, outer)._replace(**{field: value}) if field else value)
    assert with_it < 0.8 * cost(town)
