"""Lists the plans under a cutoff that linear bounds on a network can't rule out.

A box gives each lever a run of its moves. Over a box, each unit's activation lies between two
parallel lines. So the network's output is at most a sum of one gain for each lever's move, and a
price on the cost bounds that sum, as in the search. A box that may still win is halved.
"""

from typing import NamedTuple

import numpy as np

from recourse_engine.solve.compiler.jit import entry, kernel, signed

ACTIVATIONS = ("relu", "identity", "tanh", "logistic")
RELU, IDENTITY, TANH, LOGISTIC = range(4)
PRICE_STEPS = 8
LOW, HIGH, LOW_RATE, HIGH_RATE = range(4)
"""Rows of `Work.reach`. A rate is a shift for a unit of cost."""
CENTRE, NOISE, SLOPE, MIDDLE, HALF, BACK = range(6)
"""Rows of `Work.units`. An activation is within HALF of SLOPE * input + MIDDLE."""


class Layers(NamedTuple):
    weights: np.ndarray  # by (layer, unit, input). A unit's last number is its bias
    sizes: np.ndarray  # of the input, and of each layer
    activation: int
    need: float


class Levers(NamedTuple):
    starts: np.ndarray  # of each lever's moves, whose cost falls and then rises
    stays: np.ndarray
    axes: np.ndarray  # where each lever's inputs start among the first layer's
    costs: np.ndarray
    shifts: np.ndarray  # by (move, input of its lever)
    cap: int


class Work(NamedTuple):
    depth: np.ndarray
    boxes: np.ndarray  # a stack, by (depth, lever): the first and the last move
    near: np.ndarray  # by lever, the box's cheapest move
    reach: np.ndarray  # by input
    units: np.ndarray  # by (row, layer, unit)
    forms: np.ndarray  # by (layer, unit, input): how a unit follows the inputs' shifts
    gains: np.ndarray  # by move
    tops: np.ndarray  # by lever, its best priced gain
    picks: np.ndarray
    ranked: np.ndarray


def make_work(layers: Layers, levers: Levers) -> Work:
    count, (depth, width, _) = len(levers.stays), layers.weights.shape
    boxes = np.zeros((20 * count + 2, count, 2), np.int64)
    boxes[0, :, 0], boxes[0, :, 1] = levers.starts[:-1], levers.starts[1:] - 1
    return Work(
        np.zeros(1, np.int64),
        boxes,
        np.zeros(count, np.int64),
        np.zeros((4, width)),
        np.zeros((BACK + 1, depth, width)),
        np.zeros((depth, width, max(layers.sizes[0], 1))),
        np.zeros(len(levers.costs)),
        np.zeros(count),
        np.zeros(count, np.int64),
        np.zeros(count),
    )


@entry
def list_survivors(
    layers: Layers, levers: Levers, work: Work, cutoff: float, most: int, found: np.ndarray
) -> tuple[int, int]:
    """Goes on until `found` is full. Returns how many plans it holds, and the boxes examined."""
    count = boxes = 0
    while work.depth[0] >= 0 and count < len(found) and boxes < most:
        box, boxes = work.boxes[work.depth[0]], boxes + 1
        room, free = _trim(levers, work, box, cutoff)
        if room > 0 and free >= 0:
            _measure_reach(levers, work, box)
            _relax_units(layers, levers, work, room, free)
            if _may_win(levers, work, box, _list_gains(layers, levers, work, box), room, free):
                if _halve(levers, work, box, free):
                    continue
                for lever in range(len(box)):
                    found[count, lever] = box[lever, 0]
                count += 1
        work.depth[0] -= 1
    return count, boxes


@kernel
def _trim(levers: Levers, work: Work, box: np.ndarray, cutoff: float) -> tuple[float, int]:
    """Drops what breaks the cutoff or the cap. Returns what is left of each."""
    room, free = cutoff, levers.cap
    for lever in range(len(box)):
        near = work.near[lever] = min(max(levers.stays[lever], box[lever, 0]), box[lever, 1])
        room, free = room - levers.costs[near], free - (near != levers.stays[lever])
    for lever in range(len(box) if room > 0 else 0):
        near = work.near[lever]
        if free == 0 and near == levers.stays[lever]:
            box[lever, 0] = box[lever, 1] = near
        while levers.costs[box[lever, 0]] - levers.costs[near] >= room:
            box[lever, 0] += 1
        while levers.costs[box[lever, 1]] - levers.costs[near] >= room:
            box[lever, 1] -= 1
    return room, free


@kernel
def _measure_reach(levers: Levers, work: Work, box: np.ndarray) -> None:
    """How far each input can shift from where the cheapest moves put it."""
    for lever in range(len(box)):
        near = work.near[lever]
        for own in range(levers.axes[lever + 1] - levers.axes[lever]):
            low = high = low_rate = high_rate = 0.0
            for move in range(box[lever, 0], box[lever, 1] + 1):
                shift = levers.shifts[move, own] - levers.shifts[near, own]
                rate = shift / max(levers.costs[move] - levers.costs[near], 1e-100)
                low, high = min(low, shift), max(high, shift)
                low_rate, high_rate = min(low_rate, rate), max(high_rate, rate)
            reach, axis = work.reach, levers.axes[lever] + own
            reach[LOW, axis], reach[HIGH, axis] = low, high
            reach[LOW_RATE, axis], reach[HIGH_RATE, axis] = low_rate, high_rate


@kernel
def _relax_units(layers: Layers, levers: Levers, work: Work, room: float, free: int) -> None:
    """Forwards, each unit as its centre, a linear form of the shifts, and some noise."""
    units, inputs = work.units, layers.sizes[0]
    for layer in range(len(layers.sizes) - 1):
        for unit in range(layers.sizes[layer + 1]):
            weights, form = layers.weights[layer, unit], work.forms[layer, unit]
            centre, noise = weights[len(weights) - 1], 0.0
            for axis in range(inputs):
                form[axis] = weights[axis] if layer == 0 else 0.0
            for lever in range(len(work.near) if layer == 0 else 0):
                for axis in range(levers.axes[lever], levers.axes[lever + 1]):
                    centre += (
                        form[axis] * levers.shifts[work.near[lever], axis - levers.axes[lever]]
                    )
            for before in range(layers.sizes[layer] if layer else 0):
                weight, slope = weights[before], units[SLOPE, layer - 1, before]
                centre += weight * (
                    slope * units[CENTRE, layer - 1, before] + units[MIDDLE, layer - 1, before]
                )
                noise += abs(weight) * (
                    slope * units[NOISE, layer - 1, before] + units[HALF, layer - 1, before]
                )
                for axis in range(inputs if slope else 0):
                    form[axis] += weight * slope * work.forms[layer - 1, before, axis]
            units[CENTRE, layer, unit], units[NOISE, layer, unit] = centre, noise
            if layer + 2 < len(layers.sizes):
                low = centre - noise - _most_of(levers, work, form, -1.0, room, free)
                high = centre + noise + _most_of(levers, work, form, 1.0, room, free)
                lines = _between_lines(layers.activation, low, high)
                units[SLOPE, layer, unit], units[MIDDLE, layer, unit], units[HALF, layer, unit] = (
                    lines
                )


@kernel
def _most_of(
    levers: Levers, work: Work, form: np.ndarray, sign: float, room: float, free: int
) -> float:
    """A bound on a form, by the shifts' ranges and by what the room can buy."""
    moving = staying = largest = best_rate = 0.0
    for lever in range(len(work.near)):
        most = rate = 0.0
        for axis in range(levers.axes[lever], levers.axes[lever + 1]):
            weight = sign * form[axis]
            most += max(weight * work.reach[LOW, axis], weight * work.reach[HIGH, axis])
            rate += max(weight * work.reach[LOW_RATE, axis], weight * work.reach[HIGH_RATE, axis])
        best_rate = max(best_rate, rate)
        if work.near[lever] == levers.stays[lever]:
            staying, largest = staying + most, max(largest, most)
        else:
            moving += most
    return min(moving + min(staying, free * largest), best_rate * room)


@kernel
def _activated(kind: int, value: float) -> float:
    if kind >= TANH:
        return np.tanh(value) if kind == TANH else (np.tanh(value / 2) + 1) / 2
    return max(value, 0.0) if kind == RELU else value


@kernel
def _between_lines(kind: int, low: float, high: float) -> tuple[float, float, float]:
    """The chord's slope. The curve is farthest from it at an end, at 0, or where it is as steep."""
    rise = _activated(kind, high) - _activated(kind, low)
    slope, turn = max(rise / (high - low), 0.0) if high > low else 0.0, 0.0
    if kind >= TANH:
        steepest = 1.0 if kind == TANH else 0.25
        turn = np.arctanh(np.sqrt(max(1 - slope / steepest, 0.0))) * (1 if kind == TANH else 2)
    least, most = np.inf, -np.inf
    for point in (low, high, min(max(turn, low), high), min(max(-turn, low), high)):
        gap = _activated(kind, point) - slope * point
        least, most = min(least, gap), max(most, gap)
    return slope, (least + most) / 2, (most - least) / 2


@kernel
def _list_gains(layers: Layers, levers: Levers, work: Work, box: np.ndarray) -> float:
    """Returns what they must add up to. Backwards, the noise of different paths can cancel."""
    units, last = work.units, len(layers.sizes) - 2
    need, units[BACK, last, 0] = layers.need - units[CENTRE, last, 0], 1.0
    for layer in range(last - 1, -1, -1):
        for unit in range(layers.sizes[layer + 1]):
            weight = 0.0
            for after in range(layers.sizes[layer + 2]):
                weight += units[BACK, layer + 1, after] * layers.weights[layer + 1, after, unit]
            need -= abs(weight) * units[HALF, layer, unit]
            units[BACK, layer, unit] = weight * units[SLOPE, layer, unit]
    for lever in range(len(box)):
        near, first = work.near[lever], levers.axes[lever]
        for move in range(box[lever, 0], box[lever, 1] + 1):
            gain = 0.0
            for own in range(levers.axes[lever + 1] - first):
                shift = levers.shifts[move, own] - levers.shifts[near, own]
                gain += work.forms[last, 0, first + own] * shift
            work.gains[move] = gain
    return need


@kernel
def _may_win(
    levers: Levers, work: Work, box: np.ndarray, need: float, room: float, free: int
) -> bool:
    """If so, it drops the moves at each end with which the bound would miss."""
    price, cheap_gain, cheap_cost, dear_gain, dear_cost, slack = 0.0, 0.0, 0.0, 0.0, -1.0, 0.0
    for step in range(PRICE_STEPS):
        gain, cost = _best_at(levers, work, box, price, free)
        slack = gain + price * (room - cost) - need + 1e-12 * (abs(gain) + abs(need))
        if slack < 0:
            return False
        if (
            (cost < room and price == 0)
            or cost in (cheap_cost, dear_cost)
            or step + 1 == PRICE_STEPS
        ):
            break
        if cost < room:
            cheap_gain, cheap_cost = gain, cost
        else:
            dear_gain, dear_cost = gain, cost
        price = max((dear_gain - cheap_gain) / (dear_cost - cheap_cost), 0.0)
    for lever in range(len(box)):
        paid = price * levers.costs[work.near[lever]]
        for end in range(2):
            while box[lever, 0] < box[lever, 1]:
                move = box[lever, end]
                value = work.gains[move] - price * levers.costs[move] + paid
                if value >= work.tops[lever] - slack:
                    break
                box[lever, end] += 1 - 2 * end
    return True


@kernel
def _best_at(
    levers: Levers, work: Work, box: np.ndarray, price: float, free: int
) -> tuple[float, float]:
    """The gain and the extra cost of the best moves at this price, within the cap."""
    for lever in range(len(box)):
        top, pick, least = 0.0, work.near[lever], levers.costs[work.near[lever]]
        for move in range(box[lever, 0], box[lever, 1] + 1):
            value = work.gains[move] - price * (levers.costs[move] - least)
            if value > top:
                top, pick = value, signed(move)
        work.tops[lever], work.picks[lever] = top, pick
        work.ranked[lever] = top if work.near[lever] == levers.stays[lever] else -1.0
    gain = cost = 0.0
    for lever in range(len(box)):
        ahead, mine = 0, work.ranked[lever]
        for other in range(len(box)):
            ahead += work.ranked[other] > mine or (work.ranked[other] == mine and other < lever)
        if mine < 0 or ahead < free:
            gain += work.gains[work.picks[lever]]
            cost += levers.costs[work.picks[lever]] - levers.costs[work.near[lever]]
        if mine >= 0:  # a move that it gives up may go to another, so none is dropped for less
            work.tops[lever] = 0.0 if ahead >= free or free < len(box) else work.tops[lever]
    return gain, cost


@kernel
def _halve(levers: Levers, work: Work, box: np.ndarray, free: int) -> bool:
    """Pushes the half that the bound favours. False for a single plan."""
    chosen, widest, undecided = -1, -1.0, 0
    for lever in range(len(box)):
        first, last = box[lever, 0], box[lever, 1]
        undecided += first < last and first <= levers.stays[lever] <= last
        width = 0.0
        for own in range(levers.axes[lever + 1] - levers.axes[lever]):
            axis = levers.axes[lever] + own
            width += work.reach[HIGH, axis] - work.reach[LOW, axis]
        if first < last and width > widest:
            chosen, widest = lever, width
    if chosen < 0:
        return False
    first, last, stay = box[chosen, 0], box[chosen, 1], levers.stays[chosen]
    middle = (first + last) // 2
    if first <= stay <= last and (undecided > free or first < stay < last):
        middle = stay if stay < last else stay - 1
    work.depth[0] += 1
    half, end = work.boxes[work.depth[0]], signed(work.picks[chosen] <= middle)
    for lever in range(len(box)):
        half[lever, 0], half[lever, 1] = box[lever, 0], box[lever, 1]
    half[chosen, end], box[chosen, 1 - end] = middle + 1 - end, middle + end
    return True
