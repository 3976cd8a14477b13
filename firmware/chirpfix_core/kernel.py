"""The integer lookup, from a fingerprint to a fix: viper code on MicroPython, and Numba code on the host.

    score:   select_readings -> encode -> layer_forward (-> relu -> layer_forward)... -> logits_to_costs
    follow:  for a tracked device, follow_position and follow_place add those costs to its track
    decode:  shortlist -> choose_place, find_position, measure_spread, measure_rim, measure_misfit

`table` is the model (layout.py). `work` is 32-bit words: first the plan, which says how large things are and
where they lie, then scratch space. Nothing here allocates.

Rules that keep the ESP32, 64-bit MicroPython and Numba equal bit for bit: no floats; no stored value is
negative, since 64-bit viper loads words unsigned; nothing passes 31 bits, which layout.largest_value proves
for each table. Viper boxes the results of min, max, abs and `a if b else c`, a tuple of constants or of more
than three values, and a `for` loop's counter after a `break`, so none of those is used.
"""

import sys

if sys.implementation.name != "micropython":
    from .viper import const, micropython, ptr8, ptr16, ptr32, uint

# The plan. Sizes and settings, as in the table's header:
GATEWAYS = const(0)
MAX_HEARD = const(1)
TERMS = const(2)
ROWS_PER_GATEWAY = const(3)
CHANNELS = const(4)
CONTEXTS = const(5)
CONTEXT_GAIN = const(6)
LAYERS = const(7)
CELLS = const(8)
PLACED_CELLS = const(9)
PROFILES = const(10)
FLOOR_LEVEL = const(11)
MISFIT_LIMIT = const(12)
SURVEYED_CELLS = const(13)  # the cells after these stand for the ground outside the survey
TRACK_RADII = const(14)  # factors on a settled track's radius, in 64ths: on a walk << 8 | at rest
SHORTLIST = const(15)  # the cost from which a cell is not worth decoding
SETTINGS = const(16)
# where the table's sections start, each counted in its own items:
NUMBERS_AT = const(16)
TERMS_AT = const(17)
CONTEXTS_AT = const(18)
LAYERS_AT = const(19)
GAINS_AT = const(20)
CELL_X_AT = const(21)
CELL_Y_AT = const(22)
CELL_PLACE_AT = const(23)
ODDS_AT = const(24)
RADIUS_AT = const(25)
CONFIDENCE_AT = const(26)
SNR_LOSS_AT = const(27)
CELL_PROFILE_AT = const(28)
CELL_RARITY_AT = const(29)  # only earlier kernels read this section
PROFILES_AT = const(30)
WEIGHTS_AT = const(31)
# and where the scratch lists start:
INDICES_AT = const(32)  # of a layer's active inputs, later of the shortlisted cells
VALUES_AT = const(33)  # their values, later their shares
SUMS_AT = const(34)  # a layer's outputs, later the cells' costs
HEARD_AT = const(35)  # the readings in use
_HEARD = const(36)  # how many those are
MIDDLE_X = const(37)  # of the surveyed cells
MIDDLE_Y = const(38)
PLAN_WORDS = const(39)

# A message is these words, then one word per reading (see `pack_reading`).
READINGS = const(0)
CHANNEL = const(1)
SPREADING_FACTOR = const(2)
ELAPSED_MS = const(3)  # since this device's last message; UNTRACKED, or FIRST to start a track
MESSAGE_WORDS = const(4)
UNTRACKED = const(0)
FIRST = const(1_000_000_000)
DOWN_RSSI = const(-200)
LAST_ROW = const(4095)

# A fix is these words.
STATUS = const(0)
PLACE = const(1)
CONFIDENCE = const(2)
X = const(3)
Y = const(4)
RADIUS = const(5)
DOUBT = const(6)  # this and the rest are what calibration turns into confidence, radius and status
SPREAD = const(7)
MISFIT = const(8)
RESTING = const(9)  # from 0 to UNIT, as a tracked device settles at rest
RIM = const(10)  # the factor on the radius of a fix that may be from beyond the survey, in 1/UNIT
FIX_WORDS = const(11)
LOCATED = const(0)
UNKNOWN = const(1)
UNHEARD = const(2)
# Confidence, per mille, is calibrated inside the survey. So it is capped as a message begins to sound unlike
# it: the cap is 1000 at about 60% of the misfit's limit, and falls to that of an unknown fix at the limit.
_MAX_UNKNOWN_CONFIDENCE = const(500)
_CONFIDENCE_PER_LIMIT = const(1300)
# A device beyond the survey's edge is located on its rim, and often sounds unlike the survey.
_RIM_PERCENT = const(15)  # the rim is where less than this share of the cells is further out
_MAX_RIM = const(1024)  # 4 UNITs: what either sign can do to a radius, enough for four in five such fixes
_DOUBLING_MISFIT = const(24)  # 1.5 MISFIT_UNITs above the usual, with which errors double

# A cost is -16 ln(probability) plus any constant. The table's odds turn a cost into a weight of ONE or less.
PER_NAT = const(16)
COSTS = const(128)
ONE = const(32768)

# A track is these words, and then three lists with 16 bits for each cell.
COUNT = const(0)  # of the messages in the average, ONE_MESSAGE for each
LEAST_AVERAGE = const(1)
LEAST_BELIEF = const(2)
_LAST_MISFIT = const(3)
_USUAL_MISMATCH = const(4)  # this and the next are running means over 16 messages, in _MEAN_NAT to the nat
_ADVANTAGE = const(5)  # stored 1 nat too high
_LAST_NORM = const(6)
WEIGHT = const(7)  # how far the last message is independent of the one before, from 0 to FINE
_REST = const(8)
TRACK_WORDS = const(9)
AVERAGE = const(0)  # the position filter's costs, FINE times as fine as a message's
BELIEF = const(1)  # the place filter's, likewise
_LAST_ODDS = const(2)  # of the last message
FINE = const(64)
UNIT = const(256)  # stands for 1 in a factor, and for a nat in a mismatch
ONE_MESSAGE = const(16)
FINE_NAT = const(FINE * PER_NAT)
_MEAN_NAT = const(16 * UNIT)

# The filters' settings. Their equations are in the functions that use them.
_CORRELATED_MS = const(700)  # messages that follow each other within about this time share their errors
_MIN_ELAPSED_MS = const(100)  # added to each interval, so that the quickest messages still count for 1/8
_MAX_MISMATCH = const(6 * UNIT)  # beyond this, two messages have nothing in common
_FIRST_MISMATCH = const(_MEAN_NAT // 2)  # a new track is taken for a somewhat restless one
_LEAST_CHANGE = const(3480)  # 0.85 nat in _MEAN_NAT: even a perfect match leaves a move possible
_JUMP_GAIN = const(40)  # 2.5 in _MEAN_NAT to the UNIT, so that a mismatch of 2 nats starts a new average
_DRIFT_GAIN = const(15)  # a slow move shows only faintly in each message
_MAX_AVERAGED_COST = const(10 * PER_NAT)  # so that one stray message cannot rule a cell out for long
_MAX_COUNT = const(128 * ONE_MESSAGE)
_WALKING_COUNT = const(5 * ONE_MESSAGE)  # the best average of a walk that is heard twice a second
_MS_PER_COUNT = const(2000 // ONE_MESSAGE)  # slower messages are averaged for longer: one more for each 2 s
_RESTING_COUNT = const(32 * ONE_MESSAGE)  # from here on, a device is at rest
_SHARPENING = const(100)  # 0.4 in UNITs: independent messages from one spot are worth 1.4 together
_MAX_BELIEVED_COST = const(24 * PER_NAT)  # so that one clear message outweighs any rest
_SWITCH = const(7 * FINE_NAT)  # a move to another cell has odds of about 1 in 1,000
_REST_MS = const(1563)  # a FINE_NAT for each 100 s of rest, with the count in ONE_MESSAGEs
_MAX_REST = const(15 * FINE_NAT)  # what a long rest adds to the cost of a move

# A term makes one input per heard gateway: how far a measure lies above or below a knot, times a gain.
TERM_WORDS = const(6)  # measure, falling, knot, gain, row within the gateway's rows, 1 for a row per channel
PRESENCE = const(0)
LEVEL = const(1)  # signal power
LAG = const(2)  # dB below the strongest level
RSSI = const(3)
SNR = const(4)
MAX_TERM = const(255)
# A context is an input of its own, keyed by a spreading factor, a channel, or this plus a down gateway's row.
DOWN_KEY = const(32768)

LAYER_WORDS = const(3)  # width, right shift of its outputs, the constant input of its bias row
MAX_NET = const(4_194_303)
MAX_ACTIVATION = const(1023)

GRID = const(32767)
_MEDIAN_STEPS = const(4)  # of Weiszfeld's method
NOWHERE = const(65535)
CURVE_KNOTS = const(18)  # at 0, 1, 2, 4 ... 65536

# A profile is the level that each gateway usually reports around some cells (0 if none), its lowest bit
# set if it nearly always hears them; then how many those are and the usual misfit.
MISFIT_UNIT = const(16)
_MAX_OFFSET_DB = const(6)  # of a beacon that is stronger or weaker than those of the survey
_MAX_SHIELDING_DB = const(20)  # of a cabinet or a van
_MISSING_DB = const(8)


def pack_reading(row: int, rssi: int, snr: int) -> int:
    """One word that sorts as readings rank. It takes NumPy arrays too. A down gateway has DOWN_RSSI."""
    return (rssi - DOWN_RSSI) << 18 | (LAST_ROW - row) << 6 | snr + 32


@micropython.viper
def locate(table: object, work: object, messages: object, count: int, fixes: object, track: object) -> int:
    """Write a fix for each of `count` messages that lie back to back, and return how many words they took."""
    words = ptr32(messages)
    at = 0
    for message in range(count):
        if int(score(table, work, messages, at)) and words[at + ELAPSED_MS] != UNTRACKED:
            follow(table, work, track, words[at + ELAPSED_MS])
        decode(table, work, messages, at, fixes, message * FIX_WORDS, track)
        at += MESSAGE_WORDS + words[at + READINGS]
    return at


@micropython.viper
def decode(
    table: object, work: object, messages: object, at: int, fixes: object, fix: int, track: object
) -> int:
    """Write the fix that the message's costs stand for, or else its track's. Returns its status."""
    table_u16, plan = ptr16(table), ptr32(work)
    out, state, words = ptr32(fixes), ptr32(track), ptr32(messages)
    for i in range(FIX_WORDS):
        out[fix + i] = 0
    out[fix + X] = NOWHERE
    if plan[_HEARD] == 0:
        out[fix + STATUS] = UNHEARD
        return UNHEARD
    settled = resting = walking = 0  # each up to UNIT
    believed_doubt = -1
    if words[at + ELAPSED_MS] != UNTRACKED:
        settled = UNIT - ONE_MESSAGE * UNIT // state[COUNT]
        resting = settled * int(clip(state[COUNT], 0, _RESTING_COUNT)) // _RESTING_COUNT
        walking = (settled - resting) * int(clip(2 * (FINE - state[WEIGHT]), 0, FINE)) >> 6
        out[fix + RESTING] = resting
        believed = 0
        if plan[PLACED_CELLS]:
            recall(work, track, BELIEF, UNIT)
            believed = int(choose_place(table, work, int(shortlist(table, work)), fixes, fix))
            believed_doubt = out[fix + DOUBT]
        recall(work, track, AVERAGE, UNIT + (settled * _SHARPENING * state[WEIGHT] >> 14))
        if out[fix + PLACE] and plan[plan[SUMS_AT] + believed] >= COSTS:
            plan[plan[SUMS_AT] + believed] = COSTS - 1
    listed = int(shortlist(table, work))
    best = int(choose_place(table, work, listed, fixes, fix))
    if out[fix + PLACE]:
        if believed_doubt >= 0:  # the place filter is too sure of itself, and the average not enough
            out[fix + DOUBT] = believed_doubt + ((out[fix + DOUBT] - believed_doubt) * state[WEIGHT] >> 7)
        out[fix + CONFIDENCE] = int(interpolate(table, plan[CONFIDENCE_AT], out[fix + DOUBT]))
    point = int(find_position(table, work, listed))  # before the misfit, which overwrites the shares
    misfit = int(measure_misfit(table, work, best, messages, at))
    if words[at + ELAPSED_MS] != UNTRACKED:
        if words[at + ELAPSED_MS] < FIRST:
            misfit += (state[_LAST_MISFIT] - misfit) * (2 * UNIT + settled) >> 10
        state[_LAST_MISFIT] = misfit
    out[fix + MISFIT] = misfit
    if table_u16[plan[CELL_X_AT] + best] != NOWHERE:
        out[fix + X], out[fix + Y] = point >> 15, point & GRID
        out[fix + SPREAD] = int(measure_spread(table, work, point >> 15, point & GRID))
        out[fix + RIM] = int(measure_rim(table, work, point >> 15, point & GRID, misfit))
        factor = (plan[TRACK_RADII] >> 8) * walking + (plan[TRACK_RADII] & 255) * resting
        factor = (UNIT - walking - resting + (factor >> 6)) * out[fix + RIM] >> 8
        out[fix + RADIUS] = int(interpolate(table, plan[RADIUS_AT], out[fix + SPREAD])) * factor >> 8
    limit = plan[MISFIT_LIMIT] - (plan[MISFIT_LIMIT] * settled >> 10)  # an average strays less
    above_unknown = _CONFIDENCE_PER_LIMIT - _CONFIDENCE_PER_LIMIT * misfit // (limit + 1)
    if misfit > limit or out[fix + STATUS] == UNKNOWN:
        out[fix + STATUS] = UNKNOWN
        above_unknown = 0
    out[fix + CONFIDENCE] = int(clip(out[fix + CONFIDENCE], 0, _MAX_UNKNOWN_CONFIDENCE + above_unknown))
    return out[fix + STATUS]


@micropython.viper
def score(table: object, work: object, messages: object, at: int) -> int:
    """Run the network and leave each cell's cost in the sums. Returns how many gateways it went by."""
    table_u16, plan = ptr16(table), ptr32(work)
    if int(select_readings(table, work, messages, at)) == 0:
        return 0
    active = int(encode(table, work, messages, at))
    inputs = plan[GATEWAYS] * plan[ROWS_PER_GATEWAY] + plan[CONTEXTS]
    weights, gains, layer = plan[WEIGHTS_AT], plan[GAINS_AT], plan[LAYERS_AT]
    last = layer + (plan[LAYERS] - 1) * LAYER_WORDS
    while True:
        width, shift = table_u16[layer], table_u16[layer + 1]
        plan[plan[INDICES_AT] + active] = inputs
        plan[plan[VALUES_AT] + active] = table_u16[layer + 2]
        total = int(layer_forward(table, work, weights, width, active + 1))
        if layer == last:
            logits_to_costs(work, shift)
            return plan[_HEARD]
        active = int(relu(table, work, gains, width, total, shift))
        weights += (inputs + 1) * width
        gains += width
        inputs = width
        layer += LAYER_WORDS


@micropython.viper
def select_readings(table: object, work: object, messages: object, at: int) -> int:
    """Keep the strongest readings, each followed by its level, and return how many."""
    table_u8, plan, words = ptr8(table), ptr32(work), ptr32(messages)
    first, count, most = at + MESSAGE_WORDS, words[at + READINGS], plan[MAX_HEARD]
    kept = 0
    for i in range(count):
        word = words[first + i]
        stronger = 0
        if count > most:
            for j in range(count):
                stronger += int(words[first + j] > word)
        if word >> 18 and stronger < most and kept < most:
            level = (word >> 18) - table_u8[plan[SNR_LOSS_AT] + (word & 63)]
            if level < 1:
                level = 1
            plan[plan[HEARD_AT] + 2 * kept] = word
            plan[plan[HEARD_AT] + 2 * kept + 1] = level
            kept += 1
    plan[_HEARD] = kept
    return kept


@micropython.viper
def encode(table: object, work: object, messages: object, at: int) -> int:
    """List the first layer's inputs that are not zero, and return how many. Training calls this too."""
    table_u16, plan, words = ptr16(table), ptr32(work), ptr32(messages)
    indices, values = plan[INDICES_AT], plan[VALUES_AT]
    first, heard = plan[HEARD_AT], plan[_HEARD]
    rows = plan[ROWS_PER_GATEWAY]
    active = 0
    channel = 0
    for context in range(plan[CONTEXTS]):
        key = table_u16[plan[CONTEXTS_AT] + context]
        holds = 0
        if context < plan[CHANNELS]:
            if key == words[at + CHANNEL]:
                holds, channel = 1, context + 1
        elif key < DOWN_KEY:
            holds = int(key == words[at + SPREADING_FACTOR])
        elif words[at + READINGS] > heard:
            for i in range(words[at + READINGS]):
                holds |= int(words[at + MESSAGE_WORDS + i] >> 6 == LAST_ROW + DOWN_KEY - key)
        if holds:
            plan[indices + active] = plan[GATEWAYS] * rows + context
            plan[values + active] = plan[CONTEXT_GAIN]
            active += 1

    strongest = 0
    for i in range(heard):
        if plan[first + 2 * i + 1] > strongest:
            strongest = plan[first + 2 * i + 1]
    for number in range(plan[TERMS]):
        term = plan[TERMS_AT] + number * TERM_WORDS
        measure, sign, knot = table_u16[term], 1 - 2 * table_u16[term + 1], table_u16[term + 2]
        gain, row = table_u16[term + 3], table_u16[term + 4] + table_u16[term + 5] * channel
        for i in range(heard):
            word = plan[first + 2 * i]
            value = knot
            if measure == PRESENCE:
                value = 1
            elif measure == LEVEL:
                value = plan[first + 2 * i + 1]
            elif measure == LAG:
                value = strongest - plan[first + 2 * i + 1]
            elif measure == RSSI:
                value = word >> 18
            elif word & 63:
                value = word & 63
            value = sign * (value - knot)
            if value > MAX_TERM:
                value = MAX_TERM
            if value < 0:
                value = 0
            # Written before it is known to count: a branch here would be mispredicted half the time.
            plan[indices + active] = (LAST_ROW - (word >> 6 & LAST_ROW)) * rows + row
            plan[values + active] = value * gain
            active += int(value > 0)
    return active


@micropython.viper
def layer_forward(table: object, work: object, weights: int, width: int, active: int) -> int:
    """Sum the active inputs' rows of weights, and return the total of those inputs."""
    table_u8, plan = ptr8(table), ptr32(work)
    indices, values, sums = plan[INDICES_AT], plan[VALUES_AT], plan[SUMS_AT]
    while active & 3:
        plan[indices + active] = 0
        plan[values + active] = 0
        active += 1
    for j in range(sums, sums + width):
        plan[j] = 0
    total, weights = 0, weights - sums  # so that one index serves the sums and the rows
    for i in range(0, active, 4):  # four rows at a time, to load and store each sum less often
        a, b = weights + plan[indices + i] * width, weights + plan[indices + i + 1] * width
        c, d = weights + plan[indices + i + 2] * width, weights + plan[indices + i + 3] * width
        times_a, times_b = plan[values + i], plan[values + i + 1]
        times_c, times_d = plan[values + i + 2], plan[values + i + 3]
        total += times_a + times_b + times_c + times_d
        for j in range(sums, sums + width):
            plan[j] = (
                plan[j]
                + table_u8[a + j] * times_a
                + table_u8[b + j] * times_b
                + table_u8[c + j] * times_c
                + table_u8[d + j] * times_d
            )
    return total


@micropython.viper
def relu(table: object, work: object, gains: int, width: int, total: int, shift: int) -> int:
    """List the units that ReLU lets through, and return how many. Weights are stored 128 too high."""
    table_u16, plan = ptr16(table), ptr32(work)
    indices, values, sums = plan[INDICES_AT], plan[VALUES_AT], plan[SUMS_AT]
    active = 0
    for j in range(width):
        net = plan[sums + j] - 128 * total
        if net < 0:
            net = 0
        if net > MAX_NET:
            net = MAX_NET
        value = ((net * table_u16[gains + j] >> (shift - 1)) + 1) >> 1
        if value > MAX_ACTIVATION:
            value = MAX_ACTIVATION
        plan[sums + j] = value
    for j in range(width):  # apart, so that a host vectorises the loop above
        plan[indices + active] = j
        plan[values + active] = plan[sums + j]
        active += int(plan[sums + j] > 0)
    return active


@micropython.viper
def logits_to_costs(work: object, shift: int) -> int:
    """Turn the last layer's sums into costs, with 0 for the likeliest cell, and return that cell's sum."""
    plan = ptr32(work)
    first, end = plan[SUMS_AT], plan[SUMS_AT] + plan[CELLS]
    top = plan[first]
    for j in range(first, end):
        if plan[j] > top:
            top = plan[j]
    for j in range(first, end):
        plan[j] = (top - plan[j]) >> shift
    return top


@micropython.viper
def follow(table: object, work: object, track: object, elapsed_ms: int) -> int:
    """Add the scored message to a track."""
    plan, state = ptr32(work), ptr32(track)
    state[WEIGHT] = FINE - FINE * _CORRELATED_MS // (elapsed_ms + _CORRELATED_MS + _MIN_ELAPSED_MS)
    change = int(measure_change(table, work, track))
    if elapsed_ms >= FIRST:
        state[COUNT] = state[_REST] = 0
        state[_USUAL_MISMATCH] = _FIRST_MISMATCH
        state[_ADVANTAGE] = _MEAN_NAT
    follow_position(table, work, track, elapsed_ms, change)
    if plan[PLACED_CELLS]:
        follow_place(work, track, elapsed_ms)
    return 0


@micropython.viper
def measure_change(table: object, work: object, track: object) -> int:
    """The evidence that the device has moved, as a cost.

    The mismatch of two lists of odds is -ln of their cosine. With d the message's mismatch with the average,
    e its mismatch with the last message, and means over about 16 messages:

        change = 0.85 + 2.5 d + 2 mean(d) - 15 mean(e - d)

    The second term sees a jump, and the third a device that keeps jumping. The last sees a slow move: only
    at rest does the average foretell a message better than the last one does.
    """
    table_u16, plan = ptr16(table), ptr32(work)
    state, lists = ptr32(track), ptr16(track)
    cells, costs, odds = plan[CELLS], plan[SUMS_AT], plan[ODDS_AT]
    average, least = 2 * TRACK_WORDS + AVERAGE * cells, state[LEAST_AVERAGE]
    last = 2 * TRACK_WORDS + _LAST_ODDS * cells
    with_average = with_last = own_squares = average_squares = 1
    for j in range(cells):
        own = 0
        if plan[costs + j] < COSTS:
            own = (table_u16[odds + plan[costs + j]] + 32) >> 6
            own_squares += own * own
            with_last += own * lists[last + j]
        lists[last + j] = own
        if lists[average + j] - least < COSTS * FINE:
            averaged = (table_u16[odds + ((lists[average + j] - least) >> 6)] + 32) >> 6
            average_squares += averaged * averaged
            with_average += own * averaged
    norm = int(log(own_squares)) >> 1
    mismatch = norm + (int(log(average_squares)) >> 1) - int(log(with_average))
    mismatch = int(clip(mismatch, 0, _MAX_MISMATCH))
    if mismatch == _MAX_MISMATCH:
        state[_REST] = 0
    advantage = int(clip(norm + state[_LAST_NORM] - int(log(with_last)), 0, _MAX_MISMATCH)) - mismatch
    state[_LAST_NORM] = norm
    state[_ADVANTAGE] = (15 * state[_ADVANTAGE] >> 4) + int(clip(advantage + UNIT, 0, 2 * UNIT))
    change = _LEAST_CHANGE + _JUMP_GAIN * mismatch + 2 * state[_USUAL_MISMATCH]
    change -= _DRIFT_GAIN * (state[_ADVANTAGE] - _MEAN_NAT)
    state[_USUAL_MISMATCH] = (15 * state[_USUAL_MISMATCH] >> 4) + mismatch
    return int(clip(change >> 8, 0, COSTS - 1))


@micropython.viper
def follow_position(table: object, work: object, track: object, elapsed_ms: int, change: int) -> int:
    """The position filter: a running mean of the costs, over fewer messages the likelier a move is.

    n = 1 + min(n, 128 exp(-change), 5 + elapsed / 2 s)
    average += (cost - average) / n
    """
    table_u16, plan = ptr16(table), ptr32(work)
    state, lists = ptr32(track), ptr16(track)
    cells, costs = plan[CELLS], plan[SUMS_AT]
    count = int(clip(state[COUNT], 0, _MAX_COUNT * table_u16[plan[ODDS_AT] + change] >> 15))
    state[COUNT] = ONE_MESSAGE + int(clip(count, 0, _WALKING_COUNT + elapsed_ms // _MS_PER_COUNT))
    step, average, least = 65536 // state[COUNT], 2 * TRACK_WORDS + AVERAGE * cells, 0xFFFF
    for j in range(cells):
        cost = plan[costs + j]
        if cost > _MAX_AVERAGED_COST:
            cost = _MAX_AVERAGED_COST
        mean = (lists[average + j] * (4096 - step) + cost * FINE * step + 2048) >> 12
        lists[average + j] = mean
        if mean < least:
            least = mean
    state[LEAST_AVERAGE] = least
    return 0


@micropython.viper
def follow_place(work: object, track: object, elapsed_ms: int) -> int:
    """The place filter: a forward filter over the cells, in costs. `switch` is the cost of a move to any.

        weight = elapsed / (elapsed + 0.7 s)
        rest = max((n - 1) elapsed / 100 s, 7/8 rest), up to 15
        switch = 7 - 2 weight - 2 mean(d) + rest
        belief = min(belief, switch) + weight * cost

    So a move is less likely between quick messages, and after a long rest. A message that has nothing in
    common with the average ends the rest at once, so that a clear move shows in its first message.
    """
    plan, state, lists = ptr32(work), ptr32(track), ptr16(track)
    cells, costs = plan[CELLS], plan[SUMS_AT]
    weight = state[WEIGHT]
    rested = (state[COUNT] - ONE_MESSAGE) * int(clip(elapsed_ms // _REST_MS, 0, 0xFFFF))
    state[_REST] = int(clip(rested, 7 * state[_REST] >> 3, _MAX_REST))
    switch = _SWITCH - 2 * PER_NAT * weight - (state[_USUAL_MISMATCH] >> 1) + state[_REST]
    if switch < 0 or elapsed_ms >= FIRST:
        switch = 0
    belief, before, least = 2 * TRACK_WORDS + BELIEF * cells, state[LEAST_BELIEF], 0xFFFF
    for j in range(cells):
        cost = lists[belief + j] - before
        if cost > switch:
            cost = switch
        own = plan[costs + j]
        if own > _MAX_BELIEVED_COST:
            own = _MAX_BELIEVED_COST
        cost += weight * own
        lists[belief + j] = cost
        if cost < least:
            least = cost
    state[LEAST_BELIEF] = least
    return 0


@micropython.viper
def recall(work: object, track: object, which: int, gain: int) -> int:
    """Make the track's AVERAGE or BELIEF, times `gain` / UNIT, the cells' costs."""
    plan, state, lists = ptr32(work), ptr32(track), ptr16(track)
    cells, costs = plan[CELLS], plan[SUMS_AT]
    first, least = 2 * TRACK_WORDS + which * cells, state[LEAST_AVERAGE + which]
    for j in range(cells):
        plan[costs + j] = (lists[first + j] - least) * gain >> 14
    return 0


@micropython.viper
def shortlist(table: object, work: object) -> int:
    """List the likely cells with shares that add up to at most ONE, and return how many."""
    table_u16, plan = ptr16(table), ptr32(work)
    indices, values, costs = plan[INDICES_AT], plan[VALUES_AT], plan[SUMS_AT]
    cut, odds = plan[SHORTLIST], plan[ODDS_AT]
    while True:
        listed, span = 0, int(span_below(work, cut))
        for j in range(span >> 16, span & 0xFFFF):
            plan[indices + listed] = j
            listed += int(plan[costs + j] < cut)
        if span >> 16 < plan[SURVEYED_CELLS]:
            break
        best = 0  # even a fix from far outside names its likeliest surveyed cell
        for j in range(plan[SURVEYED_CELLS]):
            if plan[costs + j] < plan[costs + best]:
                best = j
        plan[costs + best] = cut - 1
    total = 0
    for i in range(listed):
        weight = table_u16[odds + plan[costs + plan[indices + i]]]
        plan[values + i] = weight
        total += weight
    scale = (ONE << 14) // total
    for i in range(listed):
        plan[values + i] = plan[values + i] * scale >> 14
    return listed


@micropython.viper
def span_below(work: object, limit: int) -> int:
    """The range of cells that holds all with a cost below `limit`, as first << 16 | end.

    Neighbours lie together, so it is short. A host vectorises this loop, and not those that it shortens.
    """
    plan = ptr32(work)
    costs, first, end = plan[SUMS_AT], plan[CELLS], 0
    for j in range(plan[CELLS]):
        if plan[costs + j] < limit:
            if j < first:
                first = j
            if j >= end:
                end = j + 1
    return first << 16 | end


@micropython.viper
def choose_place(table: object, work: object, listed: int, fixes: object, fix: int) -> int:
    """Write the place whose cells, which lie in a run, have the largest share. Returns its best cell.

    A place that the fix already has is kept. The status is UNKNOWN if most of the share lies outside.
    """
    table_u16, plan, out = ptr16(table), ptr32(work), ptr32(fixes)
    indices, values = plan[INDICES_AT], plan[VALUES_AT]
    places, placed = plan[CELL_PLACE_AT], plan[PLACED_CELLS]
    total = outside = best = best_share = best_merit = 0
    run = share = top = 0
    for i in range(listed):
        cell, place = plan[indices + i], 0
        total += plan[values + i]
        if cell >= plan[SURVEYED_CELLS]:
            outside += plan[values + i]
            continue
        if cell < placed:
            place = table_u16[places + cell]
        if place != run:
            run, share, top = place, 0, 0
        share += plan[values + i]
        ranked = plan[values + i] << 12 | cell
        if ranked > top:
            top = ranked
        merit = share
        if place and place == out[fix + PLACE]:
            merit += 2 * ONE
        if merit >= best_merit:
            best_merit, best_share, best = merit, share, top & 4095
    out[fix + STATUS] = UNKNOWN * int(2 * outside > total)
    if best < placed:
        out[fix + PLACE] = table_u16[places + best]
        out[fix + DOUBT] = total - best_share
    return best


@micropython.viper
def find_position(table: object, work: object, listed: int) -> int:
    """The listed cells' geometric median, by Weiszfeld's steps from their mean, as x << 15 | y."""
    table_u16, plan = ptr16(table), ptr32(work)
    points, shares = plan[INDICES_AT], plan[VALUES_AT]
    cell_x, cell_y = plan[CELL_X_AT], plan[CELL_Y_AT]
    x = y = total = 0
    for i in range(listed):
        cell, share = plan[points + i], plan[shares + i]
        if table_u16[cell_x + cell] == NOWHERE:
            share = 0
        plan[points + i] = (table_u16[cell_x + cell] & GRID) << 15 | table_u16[cell_y + cell] & GRID
        plan[shares + i] = share
        x += share * table_u16[cell_x + cell]
        y += share * table_u16[cell_y + cell]
        total += share
    if total == 0:  # none of the cells has coordinates
        total = 1
    x, y = x // total, y // total
    for _ in range(_MEDIAN_STEPS):
        pull_x = pull_y = 0
        pull = 1
        for i in range(listed):
            across, up = (plan[points + i] >> 15) - x, (plan[points + i] & GRID) - y
            # `distance`, spelt out because a call costs viper more than the rest of this loop.
            wide, tall = across, up
            if wide < 0:
                wide = 0 - wide
            if tall < 0:
                tall = 0 - tall
            if wide < tall:
                wide, tall = tall, wide
            weight = (plan[shares + i] << 14) // uint(wide + (3 * tall >> 3) + 1)
            pull_x += weight * across
            pull_y += weight * up
            pull += weight
        x += (pull_x + (pull >> 1)) // pull
        y += (pull_y + (pull >> 1)) // pull
    return x << 15 | y


@micropython.viper
def measure_spread(table: object, work: object, x: int, y: int) -> int:
    """The cells' mean distance from x, y. Odds only halve with each nat here, so that outsiders count too."""
    table_u16, plan = ptr16(table), ptr32(work)
    costs, cell_x, cell_y = plan[SUMS_AT], plan[CELL_X_AT], plan[CELL_Y_AT]
    moment = total = 0
    span = int(span_below(work, COSTS))
    for j in range(span >> 16, span & 0xFFFF):
        if plan[costs + j] < COSTS and table_u16[cell_x + j] != NOWHERE:
            weight = 128 >> (plan[costs + j] >> 4)
            moment += weight * (int(distance(table_u16[cell_x + j] - x, table_u16[cell_y + j] - y)) >> 4)
            total += weight
    return 16 * (moment // total) + 16 * (moment % total) // total


@micropython.viper
def measure_rim(table: object, work: object, x: int, y: int, misfit: int) -> int:
    """The factor on the radius of a fix that may be from beyond the survey. Beyond places, all is unknown."""
    table_u16, plan = ptr16(table), ptr32(work)
    if plan[PLACED_CELLS]:
        return UNIT
    cells, cell_x, cell_y = plan[SURVEYED_CELLS], plan[CELL_X_AT], plan[CELL_Y_AT]
    across, up = (x - plan[MIDDLE_X]) >> 2, (y - plan[MIDDLE_Y]) >> 2
    beyond = 0
    for j in range(cells):
        beyond += int((table_u16[cell_x + j] - x) * across + (table_u16[cell_y + j] - y) * up >= 0)
    rim = _MAX_RIM - (_MAX_RIM - UNIT) * 100 * beyond // (_RIM_PERCENT * cells)
    unlike = UNIT + (misfit - MISFIT_UNIT) * UNIT // _DOUBLING_MISFIT
    return int(clip(rim, UNIT, _MAX_RIM)) * int(clip(unlike, UNIT, _MAX_RIM)) >> 8


@micropython.viper
def measure_misfit(table: object, work: object, cell: int, messages: object, at: int) -> int:
    """How unlike the survey around `cell` the levels are, in MISFIT_UNITs of what is usual there."""
    table_u8, plan, words = ptr8(table), ptr32(work), ptr32(messages)
    gateways, heard = plan[GATEWAYS], plan[_HEARD]
    first, residuals = plan[HEARD_AT], plan[VALUES_AT]
    usual = plan[PROFILES_AT] + table_u8[plan[CELL_PROFILE_AT] + cell] * (gateways + 2)
    offset = 0
    for i in range(heard):
        level = plan[first + 2 * i + 1]
        expected = table_u8[usual + LAST_ROW - (plan[first + 2 * i] >> 6 & LAST_ROW)] & 254
        if expected == 0:  # a gateway that never heard this ground may just about do so
            expected = level
            if level > plan[FLOOR_LEVEL]:
                expected = plan[FLOOR_LEVEL]
            expected -= _MISSING_DB
        plan[residuals + i] = level - expected + 256
        offset += level - expected
    offset = int(clip(4 * offset // (heard + 1), 0 - 4 * _MAX_SHIELDING_DB, 4 * _MAX_OFFSET_DB))
    missing = table_u8[usual + gateways]
    audible = 0  # the usual level from which a gateway is missed
    if offset < 0 - 4 * _MAX_OFFSET_DB:
        audible, missing = plan[FLOOR_LEVEL] - (offset >> 2), 0
        for row in range(gateways):
            missing += table_u8[usual + row] & int(table_u8[usual + row] >= audible)
    for i in range(words[at + READINGS]):
        level = table_u8[usual + LAST_ROW - (words[at + MESSAGE_WORDS + i] >> 6 & LAST_ROW)]
        missing -= level & int(level >= audible)
    if missing < 0 or heard == plan[MAX_HEARD]:  # an echo has no room for more
        missing = 0
    quarters = 4 * _MISSING_DB * missing
    if audible:  # shielding is rare, so it explains a weak message only in part
        quarters += heard * (0 - offset - 4 * _MAX_OFFSET_DB) >> 3
    for i in range(heard):
        residual = 4 * (plan[residuals + i] - 256) - offset
        if residual < 0:
            residual = 0 - residual
        quarters += residual
    return MISFIT_UNIT * quarters // ((heard + missing) * (table_u8[usual + gateways + 1] + 1))


@micropython.viper
def distance(across: int, up: int) -> int:
    """Within 7% of the Euclidean distance, with no square to overflow."""
    if across < 0:
        across = 0 - across
    if up < 0:
        up = 0 - up
    if across > up:
        return across + (3 * up >> 3)
    return up + (3 * across >> 3)


@micropython.viper
def clip(value: int, low: int, high: int) -> int:
    if value < low:
        return low
    if value > high:
        return high
    return value


@micropython.viper
def log(value: int) -> int:
    """256 times the natural logarithm of a positive number, to within 4."""
    bits = 0
    for step in range(5):
        if value >> (bits + (16 >> step)):
            bits += 16 >> step
    fraction = (value << (30 - bits) >> 22) - 256
    return (256 * bits + fraction + (fraction * (256 - fraction) * 89 >> 16)) * 2839 >> 12


@micropython.viper
def interpolate(table: object, knots: int, value: int) -> int:
    """Interpolate a calibration curve, for a value below 65536."""
    table_u16 = ptr16(table)
    if value == 0:
        return table_u16[knots]
    bits = 0
    while value >> (bits + 1):
        bits += 1
    low = int(table_u16[knots + bits + 1])
    return low + ((int(table_u16[knots + bits + 2]) - low) * (value - (1 << bits)) >> bits)
