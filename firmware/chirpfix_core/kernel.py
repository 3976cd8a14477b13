"""The integer lookup, from a fingerprint to a fix: viper code on MicroPython, and Numba code on the host.

    score:   select_readings -> encode -> layer_forward (-> relu -> layer_forward)... -> logits_to_costs
    follow:  for a tracked device, combine those costs with its earlier ones
    decode:  shortlist -> choose_place, find_position, measure_spread, measure_misfit -> fix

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
TRACK_RADII = const(14)  # factors on a settled track's radius, in 64ths: on the move << 8 | at rest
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
CELL_RARITY_AT = const(29)
PROFILES_AT = const(30)
WEIGHTS_AT = const(31)
# and where the scratch lists start:
INDICES_AT = const(32)  # of a layer's active inputs, later of the shortlisted cells
VALUES_AT = const(33)  # their values, later their shares
SUMS_AT = const(34)  # a layer's outputs, later the cells' costs
HEARD_AT = const(35)  # the readings in use
_HEARD = const(36)  # how many those are
GAIN = const(37)  # how many messages the costs are worth, in 1/UNIT; 0 if untracked
SIDE_M = const(38)  # of the grid, up to 65535
PLAN_WORDS = const(39)

# A message is these words, then one word per reading (see `pack_reading`).
READINGS = const(0)
CHANNEL = const(1)
SPREADING_FACTOR = const(2)
SECONDS = const(3)  # since this device's last message; UNTRACKED, or FIRST to start a track
MESSAGE_WORDS = const(4)
UNTRACKED = const(0)
FIRST = const(1_000_000)
DOWN_RSSI = const(-200)
LAST_ROW = const(4095)

# A fix is these words.
STATUS = const(0)
PLACE = const(1)
CONFIDENCE = const(2)
X = const(3)
Y = const(4)
RADIUS = const(5)
DOUBT = const(6)  # this and the next three are what calibration turns into confidence, radius and status
SPREAD = const(7)
MISFIT = const(8)
RESTING = const(9)  # from 0 to UNIT, as a tracked device settles at rest
FIX_WORDS = const(10)
LOCATED = const(0)
UNKNOWN = const(1)
UNHEARD = const(2)
_MAX_UNKNOWN_CONFIDENCE = const(500)

# A track holds four motion models. Each averages the cells' costs over a window of messages: the device may
# have jumped (no memory), or be moving fast, moving slowly, or resting. A track is these words, and then
# each model's 16-bit averages.
MODELS = const(4)
_JUMP = const(0)
_FAST = const(1)
_SLOW = const(2)
_REST = const(3)
_LAST_PLACE = const(0)
_LAST_MISFIT = const(1)
CHANCES = const(2)  # of each model, adding up to ONE
COUNTS = const(6)  # the messages in each model's average, in sixteenths
_MIXING = const(10)  # for each model, the part of its average that comes from each model
_MIXED_COUNTS = const(26)
_LAST_RADIUS = const(30)  # of a single message, in sixteenths of a metre
TRACK_WORDS = const(31)
_ROOM_RADIUS = const(80)  # stands in where there are no coordinates
_SLOW_WINDOW = const(7)
_REST_WINDOW = const(128)
MAX_TRACKED_COST = const(192)  # so that one stray message cannot rule a cell out for long
UNIT = const(256)
_MAX_RESTED_S = const(32768)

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

# A cost is -16 ln(probability) plus any constant. The table's odds turn a cost into a weight of ONE or less.
PER_NAT = const(16)
COSTS = const(128)
ONE = const(32768)
_MEDIAN_STEPS = const(4)

GRID = const(32767)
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
    plan, words = ptr32(work), ptr32(messages)
    at = 0
    for message in range(count):
        plan[GAIN] = 0
        if int(score(table, work, messages, at)) and words[at + SECONDS] != UNTRACKED:
            follow(table, work, track, words[at + SECONDS])
        decode(table, work, messages, at, fixes, message * FIX_WORDS, track)
        at += MESSAGE_WORDS + words[at + READINGS]
    return at


@micropython.viper
def decode(
    table: object, work: object, messages: object, at: int, fixes: object, fix: int, track: object
) -> int:
    """Write the fix that the cells' costs stand for, and return its status."""
    table_u16, plan = ptr16(table), ptr32(work)
    out, state = ptr32(fixes), ptr32(track)
    for i in range(FIX_WORDS):
        out[fix + i] = 0
    out[fix + X] = NOWHERE
    if plan[_HEARD] == 0:
        out[fix + STATUS] = UNHEARD
        return UNHEARD
    settled = resting = last_place = rested = 0  # `settled` rises to UNIT as the messages of a track agree
    if plan[GAIN] > UNIT:
        settled, last_place = plan[GAIN] - UNIT, state[_LAST_PLACE]
        rested = state[COUNTS + _REST]
        resting = settled * state[CHANCES + _REST] >> 15
    out[fix + RESTING] = resting
    last_radius = _ROOM_RADIUS
    listed = int(shortlist(table, work, UNIT))
    best = int(choose_place(table, work, listed, fixes, fix, last_place, rested))
    if table_u16[plan[CELL_X_AT] + best] != NOWHERE:
        if settled > resting:  # a moving device has left the ground that its average fits best
            listed = int(shortlist(table, work, UNIT - (3 * (settled - resting) >> 2)))
        point = int(find_position(table, work, listed))
        out[fix + X], out[fix + Y] = point >> 15, point & GRID
        out[fix + SPREAD] = int(measure_spread(table, work, point >> 15, point & GRID))
        factor = (plan[TRACK_RADII] >> 8) * (settled - resting) + (plan[TRACK_RADII] & 255) * resting
        factor = UNIT - settled + (factor >> 6)
        radius = int(interpolate(table, plan[RADIUS_AT], out[fix + SPREAD]))
        out[fix + RADIUS] = radius * factor >> 8
        last_radius = ((radius & GRID) * plan[GAIN] >> 10) * plan[SIDE_M] >> 9
    misfit = int(measure_misfit(table, work, best, messages, at))
    if settled:
        misfit = (3 * settled * state[_LAST_MISFIT] + (4 * UNIT - 3 * settled) * misfit) >> 10
    out[fix + MISFIT] = misfit
    limit = plan[MISFIT_LIMIT] - (plan[MISFIT_LIMIT] * settled >> 10)  # an average strays less
    # Confidence is calibrated inside the survey, so it is capped as a message begins to sound unlike it.
    max_confidence = 1800 - 1300 * misfit // (limit + 1)
    if misfit > limit or out[fix + STATUS] == UNKNOWN:
        out[fix + STATUS] = UNKNOWN
        max_confidence = _MAX_UNKNOWN_CONFIDENCE
    if out[fix + CONFIDENCE] > max_confidence:
        out[fix + CONFIDENCE] = max_confidence
    if plan[GAIN]:
        state[_LAST_PLACE], state[_LAST_MISFIT] = out[fix + PLACE], misfit
        state[_LAST_RADIUS] = last_radius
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
    for j in range(width):
        plan[sums + j] = 0
    total = 0
    for i in range(0, active, 4):  # four rows at a time, to load and store each sum less often
        a, b = weights + plan[indices + i] * width, weights + plan[indices + i + 1] * width
        c, d = weights + plan[indices + i + 2] * width, weights + plan[indices + i + 3] * width
        times_a, times_b = plan[values + i], plan[values + i + 1]
        times_c, times_d = plan[values + i + 2], plan[values + i + 3]
        total += times_a + times_b + times_c + times_d
        for j in range(width):
            plan[sums + j] = (
                plan[sums + j]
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
        plan[indices + active] = j
        plan[values + active] = value
        active += int(value > 0)
    return active


@micropython.viper
def logits_to_costs(work: object, shift: int) -> int:
    """Turn the last layer's sums into costs, with 0 for the likeliest cell, and return that cell's sum."""
    plan = ptr32(work)
    sums, cells = plan[SUMS_AT], plan[CELLS]
    top = plan[sums]
    for j in range(cells):
        if plan[sums + j] > top:
            top = plan[sums + j]
    for j in range(cells):
        plan[sums + j] = (top - plan[sums + j]) >> shift
    return top


@micropython.viper
def follow(table: object, work: object, track: object, seconds: int) -> int:
    """One step of an interacting multiple model filter. It replaces the costs, and returns their GAIN.

    The motion models that predict the message best get the most say.
    """
    plan, state, averages = ptr32(work), ptr32(track), ptr16(track)
    cells, costs, fits = plan[CELLS], plan[SUMS_AT], _MIXING
    for j in range(cells):
        if plan[costs + j] > MAX_TRACKED_COST:
            plan[costs + j] = MAX_TRACKED_COST
    if seconds < FIRST:
        # A moving device's window is about the messages that it sends while it crosses its radius at 2 m/s.
        window = 16 + state[_LAST_RADIUS] // (2 * seconds - 1)
        if window > 16 * _SLOW_WINDOW:
            window = 16 * _SLOW_WINDOW
        mix_models(work, track, seconds, window)
    else:
        state[_LAST_PLACE] = state[_LAST_MISFIT] = 0
        for model in range(MODELS):
            state[CHANCES + model] = ONE // MODELS
            state[COUNTS + model] = 0

    best = 1 << 20
    for model in range(MODELS):
        gain = int(track_gain(state[COUNTS + model]))
        if seconds < FIRST and model != _REST and gain < model * UNIT // 2:
            gain = model * UNIT // 2  # however short its window, a moving device is near where it was
        state[fits + model] = int(prediction_cost(table, work, track, model, gain))
        if state[fits + model] < best:
            best = state[fits + model]
        first = 2 * TRACK_WORDS + model * cells
        step = 65536 // (state[COUNTS + model] + 16)  # the new message's part of the average, of 4096
        for j in range(cells):
            old, new = int(averages[first + j]), plan[costs + j] << 8
            averages[first + j] = (old * (4096 - step) + new * step + 2048) >> 12
        state[COUNTS + model] = state[COUNTS + model] + 16
    table_u16 = ptr16(table)
    total = 0
    for model in range(MODELS):
        chance = 0
        if state[fits + model] - best < COSTS:
            chance = state[CHANCES + model] * table_u16[plan[ODDS_AT] + state[fits + model] - best] >> 2
        state[CHANCES + model] = chance
        total += chance
    for model in range(MODELS):
        state[CHANCES + model] = state[CHANCES + model] // ((total >> 15) + 1)
    return int(combine_models(table, work, track))


@micropython.viper
def mix_models(work: object, track: object, seconds: int, slow_window: int) -> int:
    """Let the device change its way of moving: each model takes over a part of the others' averages.

    `slow_window` is in sixteenths of a message.
    """
    plan, state, averages = ptr32(work), ptr32(track), ptr16(track)
    rested_s = _MAX_RESTED_S
    if seconds < _MAX_RESTED_S and state[COUNTS + _REST] * seconds >> 4 < _MAX_RESTED_S:
        rested_s = state[COUNTS + _REST] * seconds >> 4
    for source in range(MODELS):
        total = 0
        for model in range(MODELS):
            odds = int(transition(source, model, seconds))
            if source == _REST and model != _REST:  # the longer a thing has rested, the less it is moved
                odds = odds * 1024 // (1024 + (rested_s >> 1)) + 1
            state[_MIXING + model * MODELS + source] = odds
            total += odds
        for model in range(MODELS):
            at = _MIXING + model * MODELS + source
            state[at] = (state[CHANCES + source] + 1) * (state[at] * 4096 // total)
    for model in range(MODELS):
        row = _MIXING + model * MODELS
        total = state[row] + state[row + 1] + state[row + 2] + state[row + 3]
        state[CHANCES + model] = (total >> 12) + 1
        left = 1024
        for source in range(MODELS):
            state[row + source] = state[row + source] // ((total >> 10) + 1)
            left -= state[row + source]
        state[row + model] = state[row + model] + left
        count = 0
        for source in range(MODELS):
            count += state[row + source] * state[COUNTS + source]
        window = 16 * _REST_WINDOW
        if model == _JUMP:
            window = 16
        elif model == _FAST:
            window = 16 + 9 * (slow_window - 16) // 32
        elif model == _SLOW:
            window = slow_window
        count = (count + 512) >> 10
        if count > window - 16:
            count = window - 16
        state[_MIXED_COUNTS + model] = count
    for model in range(MODELS):
        state[COUNTS + model] = state[_MIXED_COUNTS + model]
    cells = plan[CELLS]
    for j in range(cells):
        at = 2 * TRACK_WORDS + j
        jump, fast = int(averages[at]), int(averages[at + cells])
        slow, rest = int(averages[at + 2 * cells]), int(averages[at + 3 * cells])
        for model in range(_FAST, MODELS):
            row = _MIXING + model * MODELS
            mixed = state[row] * jump + state[row + 1] * fast + state[row + 2] * slow + state[row + 3] * rest
            averages[at + model * cells] = (mixed + 512) >> 10
    return 0


@micropython.viper
def transition(source: int, model: int, seconds: int) -> int:
    """The odds that a device changes from one motion model to another in this time. Staying has 4096."""
    if source == model:
        return 4096
    if seconds > 30:
        seconds = 30
    if model == _REST:
        return 4096 * seconds // (seconds + 200)
    if source == _JUMP:
        return 1200
    if seconds > 15:
        seconds = 15
    if model == _JUMP:
        return 14 * seconds
    if source == _REST:
        return 7 * seconds
    return 40 * seconds


@micropython.viper
def track_gain(count: int) -> int:
    """What `count` sixteenths of messages are worth, in 1/UNIT. They share half of their error, the
    survey's at that spot, so any number of them is worth no more than two."""
    return 2 * UNIT * count // (count + 16)


@micropython.viper
def prediction_cost(table: object, work: object, track: object, model: int, gain: int) -> int:
    """How badly a motion model predicted the message, plus a constant."""
    table_u8, plan = ptr8(table), ptr32(work)
    averages = ptr16(track)
    cells, costs, rarities = plan[CELLS], plan[SUMS_AT], plan[CELL_RARITY_AT]
    before, after = plan[INDICES_AT], plan[VALUES_AT]
    first = 2 * TRACK_WORDS + model * cells
    for j in range(cells):
        # A cost includes how rarely the cell was surveyed, which must not count again with every message.
        prior = table_u8[rarities + j] >> 1
        belief = 512 + prior + (gain * (averages[first + j] - (prior << 8)) >> 16)
        plan[before + j] = belief
        # The message counts twice, since the error that it shares with the track cancels out.
        plan[after + j] = belief + 2 * (plan[costs + j] - prior)
    return 1024 + int(total_cost(table, work, after)) - int(total_cost(table, work, before))


@micropython.viper
def total_cost(table: object, work: object, costs: int) -> int:
    """The cost of all cells together, plus a constant."""
    table_u16, plan = ptr16(table), ptr32(work)
    cells, odds = plan[CELLS], plan[ODDS_AT]
    least = plan[costs]
    for j in range(cells):
        if plan[costs + j] < least:
            least = plan[costs + j]
    total = 0
    for j in range(cells):
        if plan[costs + j] - least < COSTS:
            total += table_u16[odds + plan[costs + j] - least]
    return least - int(log_cost(total))


@micropython.viper
def combine_models(table: object, work: object, track: object) -> int:
    """Write the costs that the motion models give together, and return their GAIN."""
    plan, state, averages = ptr32(work), ptr32(track), ptr16(track)
    cells, costs = plan[CELLS], plan[SUMS_AT]
    gain = 0
    for j in range(cells):
        plan[costs + j] = 0
    for model in range(MODELS):
        weight = (state[CHANCES + model] * int(track_gain(state[COUNTS + model])) + ONE // 2) >> 15
        first = 2 * TRACK_WORDS + model * cells
        for j in range(cells):
            plan[costs + j] = plan[costs + j] + weight * averages[first + j]
        gain += weight
    return int(apply_gain(table, work, gain))


@micropython.viper
def apply_gain(table: object, work: object, gain: int) -> int:
    """Turn averages times `gain` into costs, of which the least is 0. A cell's rarity counts only once."""
    table_u8, plan = ptr8(table), ptr32(work)
    cells, costs, rarities = plan[CELLS], plan[SUMS_AT], plan[CELL_RARITY_AT]
    least = 1 << 20
    for j in range(cells):
        plan[costs + j] = 512 + ((plan[costs + j] - ((gain - UNIT) * table_u8[rarities + j] << 7)) >> 16)
        if plan[costs + j] < least:
            least = plan[costs + j]
    for j in range(cells):
        plan[costs + j] = plan[costs + j] - least
    plan[GAIN] = gain
    return gain


@micropython.viper
def shortlist(table: object, work: object, sharpness: int) -> int:
    """List the likely cells with shares that add up to at most ONE, and return how many.

    The costs count `sharpness` / UNIT times.
    """
    table_u16, plan = ptr16(table), ptr32(work)
    indices, values, costs = plan[INDICES_AT], plan[VALUES_AT], plan[SUMS_AT]
    cut, odds, surveyed = plan[SHORTLIST] * UNIT // sharpness, plan[ODDS_AT], plan[SURVEYED_CELLS]
    listed = 0
    for j in range(surveyed):
        plan[indices + listed] = j
        listed += int(plan[costs + j] < cut)
    if listed == 0:  # even a fix from far outside names its likeliest surveyed cell
        best = 0
        for j in range(surveyed):
            if plan[costs + j] < plan[costs + best]:
                best = j
        plan[indices], plan[costs + best], listed = best, cut - 1, 1
    for j in range(surveyed, plan[CELLS]):
        plan[indices + listed] = j
        listed += int(plan[costs + j] < cut)
    total = 0
    for i in range(listed):
        weight = table_u16[odds + (plan[costs + plan[indices + i]] * sharpness >> 8)]
        plan[values + i] = weight
        total += weight
    scale = (ONE << 14) // total
    for i in range(listed):
        plan[values + i] = plan[values + i] * scale >> 14
    return listed


@micropython.viper
def choose_place(
    table: object, work: object, listed: int, fixes: object, fix: int, last_place: int, rested: int
) -> int:
    """Write the place whose cells, which lie in a run, have the largest share. Returns its best cell.

    The longer a device has `rested`, the more its last place is favoured, so that it does not flap.
    The status is UNKNOWN if most of the share lies outside the survey.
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
        if place == last_place:
            merit += share * rested >> 9
        if merit >= best_merit:
            best_merit, best_share, best = merit, share, top & 4095
    if 2 * outside > total:
        out[fix + STATUS] = UNKNOWN
    if best < placed:
        out[fix + PLACE] = table_u16[places + best]
        out[fix + DOUBT] = total - best_share
        out[fix + CONFIDENCE] = int(interpolate(table, plan[CONFIDENCE_AT], total - best_share))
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
    if total == 0:  # only an edited table can give its best cell no share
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
    for j in range(plan[CELLS]):
        if plan[costs + j] < COSTS and table_u16[cell_x + j] != NOWHERE:
            weight = 128 >> (plan[costs + j] >> 4)
            moment += weight * (int(distance(table_u16[cell_x + j] - x, table_u16[cell_y + j] - y)) >> 4)
            total += weight
    # Passing through memory tells the host's compiler that 32 bits will do, which doubles its speed.
    plan[costs], plan[costs + 1] = moment, total
    moment, total = plan[costs], plan[costs + 1]
    return 16 * (moment // total) + 16 * (moment % total) // total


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
    offset = 4 * offset // (heard + 1)
    if offset > 4 * _MAX_OFFSET_DB:
        offset = 4 * _MAX_OFFSET_DB
    if offset < 0 - 4 * _MAX_SHIELDING_DB:
        offset = 0 - 4 * _MAX_SHIELDING_DB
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
def log_cost(value: int) -> int:
    """PER_NAT times the natural logarithm of a positive number, to within 3."""
    bits = 0
    while value >> (bits + 1):
        bits += 1
    if bits > 4:
        value >>= bits - 4
    else:
        value <<= 4 - bits
    return (16 * bits + value - 16) * 177 >> 8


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
