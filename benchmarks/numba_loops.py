"""The loops that an expert would write in Numba: one seed at a time on each core.

They do the arithmetic of the library's default learners in float32, with alias sampling,
SplitMix64, uniform exploration, and every step size looked up in a table. They assume that nothing
is barred and that all durations are 1, which the library finds out for itself.
"""

import numba
import numpy as np

from jaxrl_vp.envs import Simulator

f32, u64 = np.float32, np.uint64
ZERO, ONE, INFINITY = f32(0), f32(1), f32(np.inf)
# Every licence but reassociation, which would undo the compensated sums.
OPTIONS = {"fastmath": {"contract", "arcp", "afn", "nsz"}, "error_model": "numpy"}
inlined = numba.njit(inline="always", **OPTIONS)
on_all_cores = numba.njit(parallel=True, **OPTIONS)
LANES = 12


def sampling_tables(model):
    """Return the cuts, aliases and rewards of a dense model, on (state, action, next state)."""
    table, shape = Simulator.of(model).outcomes, (model.n_states, model.n_actions, model.n_states)
    cells, alias_bits = (
        table.cells.reshape(shape),
        np.uint32(2 ** (table.width - 1).bit_length() - 1),
    )
    aliases = (cells & alias_bits).astype(np.uint16)
    return cells & ~alias_bits, aliases, f32(table.items.reward).reshape(shape)


@inlined
def words(seed, step):
    z = (u64(seed) << u64(40)) + u64(step) * u64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> u64(27))) * u64(0x94D049BB133111EB)
    z ^= z >> u64(31)
    return z >> u64(32), z & u64(0xFFFFFFFF)


@inlined
def below(word, count):
    return (word * u64(count)) >> u64(32)


@inlined
def sample(cuts, aliases, rewards, i, a, word):
    scaled = word * u64(cuts.shape[2])
    cell = scaled >> u64(32)
    is_own = u64((scaled & u64(0xFFFFFFFF)) < cuts[i, a, cell])
    j = is_own * cell + (u64(1) - is_own) * u64(aliases[i, a, cell])
    return j, rewards[i, a, j]


@inlined
def add(value, lost, increment):
    increment += lost
    total = value + increment
    return total, increment - (total - value)


@on_all_cores
def _a1(cuts, aliases, rewards, seeds, mu, nu):
    states, actions, _ = cuts.shape
    out = np.zeros((seeds, states, actions), f32)
    for seed in numba.prange(seeds):
        q, next_value = np.zeros((states, actions), f32), np.zeros((states, actions), f32)
        reward, i = np.zeros((states, actions), f32), u64(0)
        for k in range(len(mu)):
            own, other = words(seed, k + 1)
            a = below(own, actions)
            j, r = sample(cuts, aliases, rewards, i, a, other)
            best = q[j, 0]
            for b in range(1, actions):
                best = max(best, q[j, b])
            q[i, a] += mu[k] * (reward[i, a] + f32(0.8) * next_value[i, a] - q[i, a])
            next_value[i, a] += nu[k] * (best - next_value[i, a])
            reward[i, a] += nu[k] * (r - reward[i, a])
            i = j
        out[seed] = q
    return out


@on_all_cores
def _olpomdp(cuts, aliases, rewards, seeds, sizes, tracking, spreading):
    states, actions, _ = cuts.shape
    out = np.zeros((seeds, states, actions), f32)
    for seed in numba.prange(seeds):
        size = u64(states * actions)
        params, lost, trace = np.zeros(size, f32), np.zeros(size, f32), np.zeros(size, f32)
        weights, i = np.zeros(actions, f32), u64(0)
        mean = mean_lost = mean_square = ZERO
        for k in range(len(sizes)):
            own, other = words(seed, k + 1)
            row, largest, total = i * u64(actions), -INFINITY, ZERO
            for b in range(u64(actions)):
                largest = max(largest, params[row + b])
            for b in range(u64(actions)):
                weights[b] = np.exp(params[row + b] - largest)
                total += weights[b]
            point, a = f32(own >> u64(8)) * f32(2.0**-24) * total, u64(0)
            for b in range(actions - 1):
                point -= weights[b]
                a += u64(point >= 0)
            j, r = sample(cuts, aliases, rewards, i, a, other)

            mean, mean_lost = add(mean, mean_lost, tracking[k] * (r - mean))
            mean_square += spreading[k] * ((r - mean) * (r - mean) - mean_square)
            signal = sizes[k] * (r - mean) / np.sqrt(mean_square) if mean_square > 0 else ZERO
            for b in range(u64(actions)):
                trace[row + b] += f32(b == a) - weights[b] / total
            for n in range(size):
                params[n], lost[n] = add(params[n], lost[n], signal * trace[n])
                trace[n] = f32(0.95) * trace[n] if abs(trace[n]) > f32(1e-30) else ZERO
            i = j
        out[seed] = params.reshape(states, actions)
    return out


@numba.njit(**OPTIONS)
def _cover(visits, pairs, cells, gain, leader, penalty):
    """Update each lane's interval of y, as `LaneCells.covering` does."""
    tried = visits.ravel() > 0
    means = pairs[:, :, 0].ravel()[tried]
    surplus = means - penalty * pairs[:, :, 1].ravel()[tried] - gain
    least, lowest, highest = min(surplus.max(), ZERO), means.min(), means.max()
    centres, fitted = (cells[0] + cells[1]) / 2, np.full((2, LANES), INFINITY)
    far = far_low = far_high = ZERO
    for third in range(3):
        for p in np.flatnonzero(surplus >= least):
            radius = np.sqrt(max(surplus[p], ZERO) / penalty)
            low = min(max(means[p] + radius * f32(2 * third / 3 - 1), lowest), highest)
            high = min(max(means[p] + radius * f32(2 * third / 3 - 1 / 3), lowest), highest)
            nearest, away = 0, INFINITY
            for n in range(LANES):
                if abs((low + high) / f32(2) - centres[n]) < away:
                    nearest, away = n, abs((low + high) / f32(2) - centres[n])
            fitted[0, nearest] = min(fitted[0, nearest], low)
            fitted[1, nearest] = min(fitted[1, nearest], -high)
            if away > far:
                far, far_low, far_high = away, low, high
    room = np.zeros(LANES, f32)
    for n in np.flatnonzero(fitted[0] < INFINITY):
        cells[0, n], cells[1, n], room[n] = fitted[0, n], -fitted[1, n], INFINITY
        for other in range(LANES):
            room[n] = room[n] if other == n else min(room[n], abs(centres[n] - centres[other]))
    room[leader] = INFINITY
    if far > 2 * room.min():
        cells[0, room.argmin()], cells[1, room.argmin()] = far_low, far_high


@numba.njit(**OPTIONS)
def _anchor(visits, pairs, moments, values, average, weights):
    """Update the values' level and their weights in the gain, as `StateValues.anchored` does."""
    counts = visits.sum(axis=1)
    seen, often = np.flatnonzero(counts), np.flatnonzero(4 * counts >= counts.mean())
    for n in range(LANES):
        anchor, least, variance = 0, INFINITY, max(moments[0, 1, n], ZERO)
        for i in often:
            for a in range(visits.shape[1]):
                square = pairs[i, a, 1] + (pairs[i, a, 0] - moments[0, 0, n]) ** 2
                if visits[i, a] and (square + variance) / counts[i] < least:
                    anchor, least = i, f32((square + variance) / counts[i])
        for f in range(2):
            level, average_level = values[anchor, f, n], average[0, anchor, f, n]
            for i in seen:
                values[i, f, n] -= level
                average[0, i, f, n] -= average_level
        for i in seen:
            distance = average[0, i, 1, n]
            weights[i, n] = 1 / (1 + (distance / (30 * variance)) ** 2) if distance else 1
        weights[:, n] *= f32(0.2) / weights[:, n].sum()


@on_all_cores
def _variance_penalized_q(cuts, aliases, rewards, seeds, steps, fast, slow, penalty):
    states, actions, _ = cuts.shape
    out, period = np.zeros((seeds, states, actions), f32), max(64, 4 * states * actions)
    for seed in numba.prange(seeds):
        visits, pairs = np.zeros((states, actions), np.uint32), np.zeros((states, actions, 4), f32)
        values, average = np.zeros((states, 2, LANES), f32), np.zeros((2, states, 2, LANES), f32)
        advantage = np.zeros((states, actions, 3, LANES), f32)  # slow, lost and recent
        weights, moments = np.zeros((states, LANES), f32), np.zeros((2, 2, LANES), f32)
        excess, cells = np.zeros((2, LANES), f32), np.zeros((2, LANES), f32)
        aim, haste, gain = np.zeros(LANES, f32), np.ones(LANES, f32), np.zeros(LANES, f32)
        rival, streak = np.zeros(LANES, f32), np.zeros(LANES, np.int64)
        i, leader, block, due = u64(0), 0, 0, 1
        for k in range(1, steps + 1):
            own, other = words(seed, k)
            a = below(own, actions)
            j, r = sample(cuts, aliases, rewards, i, a, other)
            visit = visits[i, a]
            visits[i, a], share, pair = visit + 1, ONE / f32(visit + 1), pairs[i, a]
            surprise = r - pair[0]
            pair[0], pair[2] = add(pair[0], pair[2], share * surprise)
            square = (ONE - share) * surprise * surprise
            pair[1], pair[3] = add(pair[1], pair[3], share * (square - pair[1]))

            if k == due:
                if block == 0:
                    moments[0, 0], cells[:], aim[:] = r, r, r
                count = max(block, 1)
                for n in range(LANES):
                    haste[n] = (count + 2) / (max(count - 2 * abs(streak[n]), 1) + 2)
                    rate = min(slow[count - 1] * haste[n], ONE)
                    way = int(np.sign(excess[1, n]))
                    streak[n] = streak[n] + way if way * streak[n] > 0 else way
                    shift, change = rate * excess[0, n], rate * excess[1, n]
                    excess[0, n] -= shift
                    excess[1, n] -= change + f32(2) * shift * excess[0, n]
                    for f, step in enumerate((shift, change - shift * shift)):
                        moments[0, f, n], moments[1, f, n] = add(
                            moments[0, f, n], moments[1, f, n], step
                        )
                        for x in range(states):
                            old, lost = average[0, x, f, n], average[1, x, f, n]
                            moved = add(old, lost, rate * (values[x, f, n] - old))
                            average[0, x, f, n], average[1, x, f, n] = moved
                    mean, variance = moments[0, 0, n], max(moments[0, 1, n], ZERO)
                    gain[n] = mean - penalty * (variance + (mean - aim[n]) ** 2)
                leader = gain.argmax()
                if block % (1 + block // 32) == 0:
                    _cover(visits, pairs, cells, gain[leader], leader, penalty)
                    _anchor(visits, pairs, moments, values, average, weights)
                for n in range(LANES):
                    aim[n] = min(max(moments[0, 0, n], cells[0, n]), cells[1, n])
                aim[leader], block, due = moments[0, 0, leader], block + 1, due + period

            rival[:] = -INFINITY
            for b in range(u64(actions)):
                for n in range(LANES if b != a and visits[i, b] else 0):
                    worth = advantage[i, b, 0, n] + f32(0.4) * advantage[i, b, 2, n]
                    rival[n] = max(rival[n], worth)
            quick, steady, entry = fast[visit], slow[visit], advantage[i, a]
            for n in range(LANES):
                worth = entry[0, n] + f32(0.4) * entry[2, n] if visit else -INFINITY
                rate, off = quick if worth >= rival[n] else ZERO, pair[0] - moments[0, 0, n]
                first = off - excess[0, n] + (values[j, 0, n] - values[i, 0, n])
                second = pair[1] - moments[0, 1, n] + off * off - excess[1, n]
                second += values[j, 1, n] - values[i, 1, n]
                values[i, 0, n] += rate * first
                values[i, 1, n] += rate * second
                excess[0, n] += weights[i, n] * rate * first
                excess[1, n] += weights[i, n] * rate * second
                error = first + penalty * (f32(2) * (aim[n] - moments[0, 0, n]) * first - second)
                entry[2, n] += quick * (error - entry[2, n])
                change = min(steady * haste[n], ONE) * (error - entry[0, n])
                entry[0, n], entry[1, n] = add(entry[0, n], entry[1, n], change)
            i = j
        for x in range(states):
            value = average[0, x, 0, leader] - penalty * average[0, x, 1, leader]
            out[seed, x] = advantage[x, :, 0, leader] + value
    return out


def a1(tables, seeds, steps):
    k = np.arange(1.0, steps + 1)
    return _a1(*tables, seeds, f32(np.log(k + 1) / (k + 1)), f32(10 / (k + 9)))


def olpomdp(tables, seeds, steps):
    k = np.arange(1.0, steps + 1)
    rates = 0.01 * 100_000 / (99_999 + k), np.maximum(1 / k, 0.001), 10 / (k + 9)
    return _olpomdp(*tables, seeds, *map(f32, rates))


def variance_penalized_q(tables, seeds, steps):
    n = np.arange(1.0, steps + 1)
    rates = f32((50 / (n + 49)) ** 0.7), f32(3 / (n + 2))
    return _variance_penalized_q(*tables, seeds, steps, *rates, f32(0.15))
