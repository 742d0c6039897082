"""The heaviest paths to a set of nodes, by Bellman and Ford's method with Tarjan's subtree disassembly.

When a node's label rises, those of all the nodes that lead through it are out of date. They leave the tree, and are
not scanned until they have risen too. That saves most of the work, and shows a positive cycle as soon as it closes.

Labels are float64 for float32 weights, and pairs of float64 for float64 weights.
"""

from typing import NamedTuple

import numpy as np
from jax import Array

from tropical._graphs.cpu import count_arcs, is_arc, take_slot
from tropical._graphs.path_tree.definition import DISCOUNTS, NO_SLACK
from tropical.internal.cpu import Buffer, Buffers, Plan, batch_size, entry, inlined, kernel, scratch, wide

# The tree is a circular list of its nodes for each root, in which a node comes just before those that lead through it.
_AFTER, _BEFORE, _DEPTH, _CHOICE = range(4)
_OUTSIDE = -1  # the depth of a node that is not in the tree


class _Arcs(NamedTuple):
    source: Buffer
    target: Buffer
    weight: Buffer
    transit: Buffer
    price: Buffer
    price_low: Buffer


class _Work(NamedTuple):
    """Arcs are sorted by target. With one row for each, that takes one write to a far place."""

    first_arc: Buffer
    arcs: (
        Buffer  # the parts of the gain and then, as the bits of one float, the source and the index in the user's list
    )
    label: Buffer  # a column for each part
    tree: Buffer
    queue: Buffer
    queued: Buffer
    in_pairs: int


def plan(*operands: Array, with_slack: bool) -> Plan:
    m, n, in_pairs = operands[2].shape[1], operands[-1].shape[1], int(operands[2].dtype == np.float64)
    node, numbers = scratch(n + 1, np.uint32), (scratch((m, 2 + in_pairs), float), scratch((n, 1 + in_pairs), float))
    work = _Work(node, *numbers, scratch((n, 4), np.int32), node, scratch(n, np.uint8), in_pairs)
    return Plan(path_tree, batch_size(*operands), 50 * (m + n), work)


@inlined
def _read(numbers: Buffer, row: int, work: _Work) -> wide.Wide:
    return numbers[row, 0], numbers[row, 1] if work.in_pairs else 0.0


@inlined
def _write(numbers: Buffer, row: int, x: wide.Wide, work: _Work) -> None:
    numbers[row, 0] = x[0]
    if work.in_pairs:
        numbers[row, 1] = x[1]


@inlined
def _add(x: wide.Wide, y: wide.Wide, work: _Work) -> wide.Wide:
    return wide.add(x, y) if work.in_pairs else (x[0] + y[0], 0.0)


@inlined
def _price(arcs: _Arcs, arc: int) -> wide.Wide:
    place = np.uint32(arcs.source[arc] if len(arcs.price) > 1 else 0)
    return np.float64(arcs.price[place]), np.float64(arcs.price_low[place])


@inlined
def _gain(arcs: _Arcs, arc: int, discount: float, work: _Work) -> wide.Wide:
    weight, transit, price = np.float64(arcs.weight[arc]), np.float64(arcs.transit[arc]), _price(arcs, arc)
    if work.in_pairs:
        return wide.subtract((weight, -discount * abs(weight)), wide.times(price, transit))
    return (weight - price[0] * transit) - (price[1] * transit + discount * abs(weight)), 0.0


@kernel()
def path_tree(first: int, last: int, operands: Buffers, results: Buffers, work: _Work) -> None:
    source, target, weight, transit, price, price_low, starts = operands
    shares_arcs = max(len(source), len(target), len(weight), len(transit), len(price), len(price_low)) == 1
    sorted_for, settled = np.nan, False
    for z in range(first, last):
        ends, prices = (entry(source, z), entry(target, z)), (entry(price, z), entry(price_low, z))
        arcs = _Arcs(ends[0], ends[1], entry(weight, z), entry(transit, z), prices[0], prices[1])
        for last_places in DISCOUNTS:
            discount = last_places * np.float64(np.finfo(weight.dtype).eps)
            if not (shares_arcs and sorted_for == discount):
                _sort_by_target(arcs, discount, work)
            sorted_for, settled = discount, _settle(entry(starts, z), work)
            if settled:
                break
        if settled and sorted_for > 0:
            _refund_discount(arcs, work)
        _write_labels(settled, results[0][z], results[1][z], results[2][z], work)
        _write_slack(arcs, results[3][z], work)


@kernel()
def _sort_by_target(arcs: _Arcs, discount: float, work: _Work) -> None:
    count_arcs(arcs.target, arcs.source, arcs.weight, work.first_arc)
    for arc in range(len(arcs.source)):
        if is_arc(arcs.source[arc], arcs.target[arc], arcs.weight[arc], len(work.tree)):
            slot = take_slot(work.first_arc, arcs.target[arc])
            work.arcs[slot, 1 + work.in_pairs] = np.int64(arc << 32 | arcs.source[arc]).view(np.float64)
            _write(work.arcs, slot, _gain(arcs, arc, discount, work), work)


@kernel()
def _settle(start: Buffer, work: _Work) -> bool:
    """Returns False if a cycle closes."""
    tree, size, head, tail = work.tree, len(work.queue), 0, 0
    noise = wide.WIDE_NOISE if work.in_pairs else wide.NOISE
    for i in range(len(start)):
        _write(work.label, i, (np.float64(start[i]), 0.0), work)
        work.queued[i] = is_root = start[i] > -np.inf
        tree[i, _AFTER], tree[i, _BEFORE], tree[i, _DEPTH], tree[i, _CHOICE] = i, i, 0 if is_root else _OUTSIDE, -1
        work.queue[tail], tail = i, tail + is_root
    while head != tail:
        j, head = work.queue[head], head + 1 if head + 1 < size else 0
        work.queued[j], ahead = False, _read(work.label, j, work)
        if tree[j, _DEPTH] == _OUTSIDE:
            continue
        for slot in range(work.first_arc[j], work.first_arc[j + 1]):
            packed = int(np.float64(work.arcs[slot, 1 + work.in_pairs]).view(np.int64))
            i, gain = packed & 0xFFFFFFFF, _read(work.arcs, slot, work)
            label, error = _read(work.label, i, work), noise * abs(gain[0]) + noise * abs(ahead[0])
            if not gain[0] + ahead[0] + error * (wide.NOISE / noise) >= label[0]:
                continue
            offer, arc = _add(gain, ahead, work), packed >> 32
            # A node that has left the tree comes back, even if its own rise is lost in rounding.
            returns = tree[i, _DEPTH] == _OUTSIDE and tree[i, _CHOICE] == arc
            if not (returns or (offer[0] - label[0]) + (offer[1] - label[1]) > error):
                continue
            if not _move_below(tree, i, j):
                return False
            tree[i, _CHOICE] = arc
            _write(work.label, i, offer, work)
            if not work.queued[i]:
                work.queue[tail], work.queued[i], tail = i, True, tail + 1 if tail + 1 < size else 0
    return True


@inlined
def _move_below(tree: Buffer, i: int, j: int) -> bool:
    """Takes i's subtree apart, and makes i a child of j. Returns False if j was in that subtree."""
    if tree[i, _DEPTH] != _OUTSIDE:
        node = tree[i, _AFTER]
        while tree[node, _DEPTH] > tree[i, _DEPTH]:
            tree[node, _DEPTH], node = _OUTSIDE, tree[node, _AFTER]
        if i == j or tree[j, _DEPTH] == _OUTSIDE:
            return False
        tree[tree[i, _BEFORE], _AFTER], tree[node, _BEFORE] = node, tree[i, _BEFORE]
    after = tree[j, _AFTER]
    tree[i, _AFTER], tree[i, _BEFORE], tree[i, _DEPTH] = after, j, tree[j, _DEPTH] + 1
    tree[j, _AFTER] = tree[after, _BEFORE] = i
    return True


@kernel()
def _refund_discount(arcs: _Arcs, work: _Work) -> None:
    for root in range(len(work.tree)):
        i = work.tree[root, _AFTER] if work.tree[root, _DEPTH] == 0 else root
        while i != root:
            arc = work.tree[i, _CHOICE]
            ahead = _read(work.label, arcs.target[arc], work)
            _write(work.label, i, _add(_gain(arcs, arc, 0.0, work), ahead, work), work)
            i = work.tree[i, _AFTER]


@kernel()
def _write_labels(settled: bool, high: Buffer, low: Buffer, choice: Buffer, work: _Work) -> None:
    for i in range(len(high)):
        label = _read(work.label, i, work)
        high[i], choice[i] = (label[0], work.tree[i, _CHOICE]) if settled else (np.nan, -1)
        low[i] = (label[0] - high[i]) + label[1] if abs(high[i]) < np.inf else 0.0


@kernel()
def _write_slack(arcs: _Arcs, slack: Buffer, work: _Work) -> None:
    eps = np.float64(np.finfo(slack.dtype).eps)
    for arc in range(len(slack)):
        found = np.inf
        if is_arc(arcs.source[arc], arcs.target[arc], arcs.weight[arc], len(work.tree)):
            label = _read(work.label, np.uint32(arcs.source[arc]), work)
            offer = _add(_gain(arcs, arc, 0.0, work), _read(work.label, np.uint32(arcs.target[arc]), work), work)
            if offer[0] > -np.inf:
                found = (label[0] - offer[0]) + (label[1] - offer[1])
                own = eps * abs(arcs.weight[arc]) + eps * abs(_price(arcs, arc)[0] * arcs.transit[arc])
                found = found if found > NO_SLACK * own + 16 * eps * eps * abs(label[0]) else 0.0
        slack[arc] = found
