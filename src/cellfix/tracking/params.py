"""Every tuned number of the tracker. A name ends in its unit, and one with none is a pure number.

Numbers are chosen, by reasoning or by trials in simulation, unless marked `fitted`: benchmarks/fit.py rewrites
those, and varies each by the factor given.
"""

from typing import NamedTuple

# The filter

PARTICLES = 12288
SMOOTHING_PARTICLES = 16384  # a product of two clouds needs both their tails
SETTLED_SHARE = 0.3  # of them, for a cloud that is narrow, slow, and has had no new particles lately
UNSETTLED_RADIUS_M = 50.0
SETTLED_AFTER_S = 10.0
RESAMPLE_BELOW = 0.35  # effective share of the particles
RESAMPLE_EXPONENT = 0.6  # copies go by this power of the weight, and keep the rest of it
MEDIAN_NEAR_M = 2.0  # the geometric median treats particles this near as a mean would
FRAME_REACH_M = 120.0  # the frame's origin follows the device this closely
NEW_PARTICLE_PRIOR_S = 0.3  # new particles are weighed by the priors as for a step this long

# Integrity

COASTS_AFTER_S = 3.0
GIVES_UP_AFTER_S = 120.0
STARTS_AFRESH_AFTER_S = 300.0  # of silence
USUAL_TOP_SPEED_MPS = 30.0  # at which the radius grows once the filter has given up
LOST_RADIUS_M = 60.0
ALERT_LOG_ODDS = 5.28  # fitted ×1.2; for the cloud's being in the wrong place
WIDENS_ABOVE_LOG_ODDS = 1.0
WIDENING_M = 15.0  # of the radius, for each unit of log odds above that
SEARCH_LOG_ODDS = 9.0
CHALLENGE_LOG_ODDS = 3.0  # fitted ×1.3; each such rise tries new particles, weighted by the odds so far
EVEN_LOG_ODDS = 7.94  # fitted ×1.2; at which they weigh as much as the old ones
WRONG_START_SHARE = 0.03  # fitted ×2
SEARCH_SPREAD_M = 20.0

# The radius is the cloud's own 95% radius times a factor for live or smoothed rows, and less on independent beams

LIVE_RADIUS = 1.08  # fitted
SMOOTHED_RADIUS = 0.908  # fitted
SMOOTHED_FIXES_RADIUS = 1.1  # fitted; times that, while fixes come in: both passes share their drift
INDEPENDENT_RADIUS = 0.748  # fitted
MAP_RADIUS_SCALES = (1.0, 3.0)  # the least and most that a map's held-out passes may multiply it by
HELD_OUT_CAUTION_PASSES = 10.0  # with this many, a map's radius is set to hold 97.5% of them

# Smoothing

KNOT_STEPS = 4  # of the motion, between smoothed estimates
KNOT_M = 2.4  # if the device goes farther between them, they come twice as often
BLOCK_KNOTS = 1500
LOOK_AHEAD_KNOTS = 200
PRODUCT_KERNEL_WIDTH = 0.5  # as a share of the clouds' joint spread
PRODUCT_LEAST_WIDTH_M = 0.05**0.5
PRODUCT_VELOCITY_WIDTH = 0.04  # as a share of the speed
PRODUCT_ANY_VELOCITY = 0.01  # the weight of a pair whose velocities disagree
STEADINESS = 0.2  # the cost of a second's acceleration, by its logarithm, against that of straying by a row's ellipse
STEADY_MPS2 = (1.0, 0.007)  # a walker's acceleration that counts as none, in the first pass and in the last
STEADYING_PASSES = 6
STEADYING_AXES_M = (0.3, 20.0)  # the least and most of an ellipse; a wider one would cut across blocks
BACKWARD_START_M = (6.0, 300.0)  # the least and most spread of the backward filter's start
BACKWARD_START_RADII = 1.5
ONE_SIDED_RADII = 4.0  # a lost cloud this much wider than the other adds nothing

# Motion


class Dynamics(NamedTuple):
    """One way of moving. Noises are standard deviations after one second. Rates are events per second."""

    pace_mps: float  # the median speed
    pace_spread: float  # of its logarithm
    top_speed_mps: float
    along_mps: float
    across_mps: float
    wander_m: float = 0.0
    step_s: float = 0.2  # repeats that come faster than this are not worth a step
    settle_rate: float = 0.0
    noise_spread: float = 0.0  # of the logarithm of each particle's own scale for the noise
    stop_rate: float = 0.0  # from below STOPS_BELOW_MPS
    sudden_stop_rate: float = 0.0  # from any speed
    resume_rate: float = 0.0
    pace_change_rate: float = 0.0
    u_turn_rate: float = 0.0
    turn_rate: float = 0.0  # in the open
    corner_turn_rate: float = 0.0  # tried where there are buildings; only turns into a clear street happen
    veer_rate: float = 0.0
    pace_drift_rate: float = 0.0  # the pace shifts a little, and sometimes the noise's scale is drawn again
    slip_rate: float = 0.0  # the logger loses some time without its clock showing it
    longest_slip_s: float = 0.0
    switch_rate: float = 0.0  # to the other way of moving


WALK = Dynamics(
    pace_mps=1.3,
    pace_spread=0.25,
    top_speed_mps=3.0,
    along_mps=0.028,
    across_mps=0.007,
    wander_m=0.13,  # fitted ×1.3
    settle_rate=1 / 15,
    noise_spread=0.7,
    sudden_stop_rate=1 / 300,
    resume_rate=1 / 14,
    pace_change_rate=1 / 600,
    u_turn_rate=1 / 1000,
    turn_rate=1 / 70,
    corner_turn_rate=0.025,  # fitted ×1.5
    veer_rate=1 / 250,
    pace_drift_rate=1 / 40,
    slip_rate=0.0005,  # fitted ×2
    longest_slip_s=60.0,
    switch_rate=0.00067,  # fitted ×2
)
DRIVE = Dynamics(  # anything on wheels
    pace_mps=7.0,
    pace_spread=0.6,
    top_speed_mps=90.0,
    along_mps=0.43,  # fitted ×1.5
    across_mps=0.12,  # fitted ×1.5
    wander_m=0.3,  # fitted ×1.5
    step_s=0.1,
    noise_spread=0.9,
    stop_rate=0.167,  # fitted ×2
    sudden_stop_rate=0.0124,  # fitted ×2
    resume_rate=1 / 10,
    pace_change_rate=0.01,  # fitted ×2
    u_turn_rate=0.00673,  # fitted ×2
    turn_rate=1 / 30,
    corner_turn_rate=0.355,  # fitted ×1.5
    veer_rate=0.04,  # fitted ×2
    pace_drift_rate=0.166,  # fitted ×2
    slip_rate=1 / 20,
    longest_slip_s=2.5,
    switch_rate=0.004,  # fitted ×2
)
VEHICLE_SHARES = {"auto": 0.3, "walk": 0.15, "drive": 0.95}  # of the first particles, by `--motion`
LEAST_SHARE_IN_SEARCH = 0.25  # of either way of moving
STOPPED_SHARE = 0.1  # of new particles
STATIC_SHARE = 0.75  # of stops, during which the device does not move at all
FAST_SHARE = 0.03  # of new particles, which take any speed up to the top one
ALONG_STREET_SHARE = 0.8  # of new particles
STOPS_BELOW_MPS = 2.5
USUAL_STOP_S = 30.0  # the longer a stop outlasts this, the less likely it is to end
CLEAR_STREET_M = 30
CROSSING_SHARE = 0.03  # of turns toward a wall, which happen anyway: people cross streets
ALIGN_RATES = (0.25, 1.0)  # per second, on foot and on wheels, of turning along the street
ALIGNS_WITHIN_DEG = 20.0

# Algorithm 1 of mm-NOLOC

ALGORITHM_1_PARTICLES = 5000
ALGORITHM_1_NOISE_MPS = {"auto": 0.2, "walk": 0.2, "drive": 2.0}
ALGORITHM_1_WANDER_M = 1.5

# Buildings and routes

INDOOR_PENALTY_PER_S = 6.8  # fitted ×2; in log weight
WALL_LOG_ODDS = 2.0  # against a footprint's being passable: the most that one stay indoors costs
COVERED_PENALTY_PER_S = 0.03  # after that
NAMED_PASSAGE_S = 6.0  # in a footprint
INDOOR_DEPTH_M = 2.0  # at which the penalty is whole
OPEN_ROOF_M = 45  # the longest that is seen into
OPAQUE_DEPTH_M = 0.8  # footprints and pole positions are not exact enough to block a grazing ray
WALL_INFLUENCE_M = 20
SHORTEST_GUIDING_WALL_M = 4.0
OFF_ROUTE_SHARE = 0.01
WRONG_WAY_SHARE = 0.1  # of devices on any map's routes
ROUTE_MEMORY_PER_M2 = 5.5  # times the squared width: the travel over which a device drifts across a route

# Position fixes

FIX_OUTLIER_SHARE = 0.05
FIX_OUTLIER_SPREAD_M = 80.0
FIX_WIDE_SHARE = 0.05  # of fixes whose error is three times the stated one
FIX_KERNEL_WIDTH = 0.15  # each particle stands for a Gaussian of this share of the cloud's spread
FIX_START_MEMORY_S = 2.5
FIX_CORRELATION = 0.8  # for the radius
FIX_MEMORY_S = 5.0
FIX_LOST_LOG_ODDS_PER_S = 2.0  # of outliers
FIX_HOLD_S = 1.5  # a logger may repeat a fix this long while it waits for the next
FAULT_RATE = 0.00235  # fitted ×2; per second, of spells in which a receiver's fixes have nothing to do with the device
FAULT_AFTER_JUMP = 0.0939  # fitted ×2; the chance of one, after fixes jump
FAULT_END_RATE = 0.0148  # fitted ×2
THAWED_SHARE = 0.99  # of frozen receivers, which are sound once they give a new position
FAULT_SPREAD_M = 40.0
FAULT_LOG_ODDS_PER_S = (-0.25, -0.04)  # for a fault that goes on, with no other sensor and with one
FAULT_FIT = 0.02  # fitted ×2; of the best possible likelihood: fixes that fit the particles worse speak for a fault
FROZEN_ODDS = (0.01, 0.1)  # against a parked device, with no other sensor and with one
BRAKING_MPS = 2.5  # the spread of the speed that a vehicle can shed between fixes
PARKED_STATIC_SHARE = 0.95
SETS_OFF_SHARE = 0.5
FAULT_CHALLENGE = 0.0035  # fitted ×2; the weight of the particles that are tried at fixes which were set aside
FAULT_CHALLENGE_S = 3.0
FIX_FOUND_LOG_ODDS_PER_S = 0.5  # of inliers, beside another sensor
NAMED_START_RADII = 1.5  # of the cloud's, beyond where the device could have gone from the first fix
NAMED_START_WITHIN_S = 30.0
NAMED_FAULT_S = 10.0
DRIFT_SCALE = 2.0  # times the variance of a receiver's drift, which has heavier tails than its model
DRIFT_SCALE_BESIDE_BEAMS = 3.0  # fitted ×1.3; beams are counted cautiously, so a drift would outweigh them
DRIFT_S = (3.0, 40.0)  # a CSI model's error changes within metres, and that of GNSS slowly
WHITE_SHARE = (0.15, 0.97)
FIX_BIAS_M = 0.5  # which no averaging removes, such as a calibration's; a precise fix's own radius bounds it
DRIFT_LAG_S = 3.0
DRIFT_LONGEST_SPAN_S = 12.0

# Clocks

CLOCK_MOST_S = 120.0
CLOCK_LEAST_FIXES = 20
CLOCK_CHECK_S = 900.0  # of log, tracked without the fixes
CLOCK_CHECK_PARTICLES = 0.2  # as a share of the usual number
CLOCK_DECORRELATION_S = 12.0  # of the difference between the fixes and that track
CLOCK_LOG_ODDS = 10.0  # against any offset; simulated clocks that agree reach 7
CLOCK_ERROR_S = 2.5  # holds most errors of an estimated offset, in simulation
USUAL_SLIP_LOG_ODDS = 1.5  # for one that comes from leap seconds

# Beams by angle

STRIDE_M = (1.4, 0.7)  # of travel between steps, on foot and on wheels
WEIGHED_AT_ONCE = 0.15  # the spread of log likelihood over the cloud, below which live reports wait for more
LONGEST_WAIT_S = 1.5  # on foot
STICKY_BELOW = 0.3  # the chance of a fresh draw, below which a held beam counts at steps only
BRISK_MPS = 2.0  # slower devices get steps as often as at this speed
SWEEP_S = 0.05  # a scanner stamps the beams of one sweep a few milliseconds apart
BEAM_OUTLIER_SHARE = 0.06
TABLE_EXPONENT = 0.63  # gNBs agree on which beams occur at an angle more than on how often
BEHIND_PANEL_SHARE = 0.02
EDGE_WIDTHS = (0.1, 1.2)  # of a sharp sector edge and a soft one, in azimuth errors
SHARP_EDGE_SHARES = (0.3, 0.92)  # if the sheet's azimuths are rough, and if they are exact
MOST_EDGE_LOG_ODDS = 5.0
FIRST_DRAW_EXPONENT = 0.95
DRAWS_PER_ANGLE = 8.0  # fitted ×1.3; fresh draws after which a panel's difference from the map outweighs chance
ANGLE_MEMORY_DEG = 5.0  # that difference is new again after this turn of the bearing
ANGLE_MEMORY_S = 120.0  # or after this time
SECTOR_DECORRELATION_M = 4.59  # fitted ×1.3; hearing the same panel is a fresh observation after this much travel
STOP_EXPONENT = 0.85  # fitted ×1.2; of the evidence for or against a stop
SPEED_EXPONENT = 0.35  # fitted ×1.8; of what the rate at which beams change says of speed
RATE_KNOWN_AFTER_S = 60.0  # of reports, at which that counts half
STICKY_EXPONENT = 0.82  # fitted ×1.15; of beams, sectors and detections where beams stick: their other errors last too
MAP_WORTH_DRAWS = 9.0  # against a panel's own recent draws, in judging how likely its beam is to change
STRAY_SHARE = 0.03  # of reports that differ from the held beam for a moment, even at a standstill
CHANGE_WHILE_STATIC = 0.03  # lasting changes at a standstill, as a share of those on the move
STATIC_LOG_ODDS_PER_S = 0.3  # for standing still, once reports have long stopped changing
FORGET_LINK_S = 60.0
RATE_MEMORY_S = 600.0
LEARNS_UNTIL_STATIC_S = 15.0
MOST_LOST_LOG_ODDS_PER_REPORT = 2.0
AGREEMENT_EXPONENT = 0.5  # fitted ×1.5; of a beam that fits, against being lost: it fits along a whole street
BEYOND_REACH = 0.1  # as a share of the reach
HEARD_TOGETHER_S = 0.7
SEARCH_SHARES = (0.3, 0.8)  # of the particles, for a beam within reach and for one beyond
SURVEY_WORTH_PANELS = 10.0
ADAPTATION_HALF_DRAWS = 10.0  # a panel seen in this many draws at an angle counts half there
ADAPTATION_SPREAD_DEG = 3.0
ADAPTATION_WITHIN_DEG = 15.0

# Errors in the cell sheet

COMMON_ERROR_SHARE = 0.164  # fitted ×2; of sheets whose azimuths share an error, as from magnetic north
COMMON_ERROR_DEG = 13.0  # its spread
SITE_AZIMUTH_ERROR_DEG = 3.0  # fitted ×1.3; of a site that is as listed
TURNED_SITE_SHARE = 0.0207  # fitted ×2
SWAPPED_SHARE = 0.7  # of turned sites, whose sectors are listed a place round
MISPLACED_SITE_SHARE = 0.0355  # fitted ×2
MISPLACED_BY_M = 40.0  # a site that is heard far better from this much nearer may be misplaced
MOVED_GRID_M = 13.0
SHEET_WORTH_SITES = 8.0  # those shares' worth, against the sites that a device has passed
MOST_SITE_LOG_ODDS = 16.0  # between two accounts of one site
SITE_INFLUENCE_LOG_ODDS = 4.0  # the most that one site can count against a path
BOUNDED_SITES = 4  # at once
SITE_IS_GONE_AFTER_S = 10.0
SHEET_EXPONENT = 0.916  # fitted ×1.3; of a report, as evidence on the sheet
NAMED_ABOVE = 0.9  # the probability at which a fault is reported
SITE_NAMED_BELOW = 0.002  # the probability that it is as listed
NAMED_COMMON_ERROR_DEG = 7.0

# Sites heard and silent

DETECTION_INTERVAL_M = 2.0  # between updates
DETECTION_NEAR_S = 0.25  # a report this soon after a step says that the site is heard from there
DETECTION_INTERVAL_S = 0.35  # at least
HEARING_EXPONENT = 0.9  # fitted ×1.15
SILENCE_EXPONENT = 0.9  # fitted ×1.15
SHADOW_M = 6.0  # fitted ×1.4; the travel after which a link's luck is drawn again
BLOCKAGE_S = 20.0  # fitted ×1.6; or the time
CROWDED_SHARE = 0.1  # of updates; a log with several sites at fewer is of the serving cell alone
STRONGER_SLOPE = 7.0  # the log odds that the nearer of two sites is the stronger, over the log ratio of their ranges
REACH_PRIOR_M = 130.0
REACH_PRIOR_SPREAD = 0.6  # of its logarithm
LEARNS_WITHIN_M = 15.0  # a radius at which half as much is learned
HEARD_FAR_AWAY = 0.003
LEAST_HEARD_OUT_OF_SIGHT = 0.02
OFF_AIR_ODDS = 0.05
SURPRISING_DETECTION = 0.17  # fitted ×2
MOST_SILENT_SITES = 10
SITE_SEARCH_M = 450.0
SAME_SITE_M = 10.0
SECTOR_MARGIN_DEG = 20.0
NEIGHBOUR_SITES_M = 400.0  # cells this close may be heard together
NEIGHBOUR_MEMORY_S = 60.0

# Radio maps. A place's spacing, the kernel's widths and the fading are each map's own.

RADIO_PARTICLES = 4224  # not a power of two, at which the rows would compete for the cache
MODE_NEAR_SPACINGS = 2.5  # particles this near the estimate pull on it as on a mean
RADIO_FRAME_REACH_M = 5000.0


class RouteDynamics(NamedTuple):
    """Travel along a survey's routes. Spreads are of the logarithm of speed, and rates are events per second."""

    surveyed_pace_share: float = 0.85  # of devices, which go at the survey's speeds; the rest keep a pace of their own
    pace_rate: float = 1 / 300  # of drawing that choice and the pace again
    pace_spread: float = 0.1  # fitted on surveys ×1.6; of a device about the survey's speeds
    own_pace_spread: float = 0.3  # of a device that keeps its own pace, about the survey's where it began
    own_pace_drift: float = 0.07  # after a second
    speed_spread: float = 0.13  # fitted on surveys ×1.4; the least about the pace, at one place
    own_speed_spread: float = 0.07
    speed_memory_s: float = 4.0  # fitted on surveys ×1.6
    stop_rate: float = 0.003  # fitted on surveys ×2.5; besides the survey's own stops
    resume_rate: float = 0.09  # fitted on surveys ×1.6
    u_turn_rate: float = 1 / 1500
    leave_rate: float = 1 / 250
    join_rate: float = 1 / 5
    wrong_way_weight: float = 0.3  # of travel against the survey's direction
    turn_weight: float = 0.06  # of a route that crosses this one
    hop_weight: float = 0.225  # fitted on surveys ×2; of a route beside this one
    one_way_passes: float = 2.5  # that make it likely that a street has no traffic the other way
    centre_widths: float = 0.4  # of the kernel: passes this near each other differ by GNSS error, and not by lane
    aside_widths: float = 0.15  # the spread across a route, in the kernel's widths
    usage_exponent: float = 0.42  # fitted on surveys ×1.5; of how much a route was travelled, in choosing it
    usual_spread_passes: float = 1.1  # fitted on surveys ×2; the worth of the whole map's spread of speed
    free_pace_rate: float = 1 / 30  # at which speed off the routes returns to the map's usual one
    free_heading_rad: float = 0.15  # the spread after a second, off the routes
    free_turn_rate: float = 1 / 25


class ScanModel(NamedTuple):
    """How a scan is weighed. Exponents temper evidence whose errors go together."""

    detection_exponent: float = 0.55  # fitted on surveys ×1.4
    silence_exponent: float = 0.55  # fitted on surveys ×1.5
    shape_exponent: float = 0.45  # fitted on surveys ×1.3; of the differences between a cell's beams
    level_exponent: float = 0.75  # fitted on surveys ×1.2; of the cell's power as a whole
    change_exponent: float = 0.25  # fitted on surveys ×1.5; of what the change since the last scan says of speed
    crowding: float = 0.4  # fitted on surveys ×1.4; tempers by the number of cells to this power
    detection_crowding: float = 0.7  # fitted on surveys ×1.4; the same for hearings, which powers make redundant
    fading_lengths: float = 0.35  # fitted on surveys ×1.8; times the map's, which its own misplaced passes lengthen
    shadowing_s: float = 300.0  # after which it has changed, even for a parked device
    detection_lengths: float = 2.0  # fitted on surveys ×1.5; the map's, after which a hearing is news
    shape_lengths: float = 0.4  # fitted on surveys ×1.6; of fading, after which a cell's beams are news
    level_spacings: float = 0.4  # fitted on surveys ×1.8
    level_s: float = 7.0  # or after this long, so that a cloud which has stopped can learn that it should not have
    fresh_after_s: float = 48.6  # fitted on surveys ×2; at the latest
    degrees_of_freedom: float = 6.0  # fitted on surveys ×1.5
    outlier_share: float = 0.05  # of cells in a scan
    offset_db: float = 1.4  # the spread of a receiver's offset
    other_offset_db: float = 7.0  # and that of another kind of receiver
    other_offset_share: float = 0.2
    offset_drift_db: float = 0.03  # fitted on surveys ×2; after a spacing's travel
    lost_margin: float = 0.55  # fitted on surveys ×1.6; the right cloud's log odds over chance, per fresh scan
    off_route_log_odds: float = 1.2  # per fresh scan, for searching the map
    search_usage_exponent: float = 0.7
    wrong_way_penalty: float = 0.5  # per fresh scan, in log weight
    way_memory_scans: float = 10.0  # fresh ones, over which that fades for a device that goes against the survey
    beyond_penalty: float = 0.7  # in place of the next, while there are bearings
    off_map_penalty: float = 0.35  # per fresh scan, in log weight: devices mostly go where surveys do


ROUTE_DYNAMICS, SCAN_MODEL = RouteDynamics(), ScanModel()
UNKNOWN_LOG_PACE = 1.6  # the logarithm of speed in m/s, on a map with no routes
UNKNOWN_PACE_SPREAD = 0.8
RADIO_COASTS_AFTER_S = 6.0  # scanners take seconds to come round their carriers
RADIUS_SCALES = (0.55, 0.7, 0.85, 1.0, 1.2, 1.45, 1.75, 2.1, 2.5)  # that a map's held-out passes choose from
UNCHECKED_RADIUS_SCALE = 1.2  # the least, for a survey of one pass
MOST_BIAS_MEDIANS = 2.6  # larger errors are of a cloud that is lost, not of the survey's positions
LEAST_BIAS_M = 1.0  # a survey's passes share GNSS errors that a later day's will not
UNCHECKED_BIAS_M = 12.0  # twice ordinary GNSS in a town, for a survey of one pass
LOST_RADII = 5.0  # times the map's usual radius
OFF_MAP_GROWTH = 0.25  # of the radius, per metre travelled off surveyed ground
OFF_MAP_RADII = 1.5  # times the cloud's own, added there
OFF_MAP_MEMORY_SCANS = 10.0  # fresh ones on surveyed ground, over which that fades
RADIO_SETTLING_S = 15.0  # over which a new cloud's own radius, added to the map's, fades
OFFSET_SETTLING_SCANS = 15.0  # fresh ones, before an offset is reported
MOST_LOST_LOG_ODDS_PER_SCAN = 4.0
WRONG_WAY_WIDTHS = 1.0  # of the kernel, added to the radius of a device that goes against the survey
OPPOSITE_LANE_M = 12.0  # and at least this
RADIO_WRONG_WAY_SHARE = 0.25  # of the particles drawn from a scan
RADIO_SEARCH_TRANSMITTERS = 24
RADIO_SEARCH_EXPONENT = 0.5  # of the last scan, in choosing where to look
NOTABLE_OFFSET_DB = 4.0
BEARINGS_LAPSE_S = 5.0  # after which a radio map is on its own
RADIO_FREE_SHARE = 0.15  # of new particles, which start off the routes
RADIO_SEARCH_SHARE = 0.3
RADIO_SEARCH_PLACES = 1000
CHANGED_CELL_LOG_ODDS = (6.0, 14.0)  # against a cell's having changed since the survey; the most that can count for it
MOST_LOG_ODDS_PER_SCAN = 2.0
RADIO_TRACKED_CELLS = 12  # whose last residual each particle keeps
