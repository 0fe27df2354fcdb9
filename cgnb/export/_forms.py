"""One emitter for each form of term. Each follows its scorer in src/score."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce, singledispatch

import numpy as np

from .._data.checks import Array
from .._terms.base import Term, times_weight
from .._terms.knots import KnotLookup
from .._terms.linear import Linear
from .._terms.lookup import LevelLookup, Lookup
from .._terms.mixture import Mixture
from .._terms.normal import Normal
from .._terms.quadratic import Quadratic
from .._terms.transforms import GAP
from ._graph import (
    Codes,
    Constant,
    Lines,
    Node,
    Numbers,
    Product,
    Search,
    Take,
    as_index,
    best,
    clip,
    dot,
    equal,
    exp,
    log,
    maximum,
    missing,
    square,
    sum_columns,
    total,
    where,
)
from ._inputs import Input
from ._levels import doubles_of
from ._tally import Reach, Squares, Tally, Winner
from ._transforms import LARGEST

SQUARE_REACH, LINEAR_REACH = 1e140, 1e304  # deviations, such that a sum of many squares, or products, is still finite
FEW_CLASSES = 3  # for which SQL is shorter with a search of its own in each
DECIMALS = 13  # of a table's entries there
IDLE = -1e100  # the log density of no cluster


@singledispatch
def emit(term: Term, tally: Tally) -> None:
    raise NotImplementedError(f"A {type(term).__name__} term cannot be exported.")


@emit.register
def emit_normal(term: Normal, tally: Tally) -> None:
    means, variances = term.means[stand_in_classes(tally)], term.variances[stand_in_classes(tally)]
    matters = (means != means[0]).any(axis=0) | (variances != variances[0]).any(axis=0)
    halves, variances = term.column_weights / 2 * matters, np.where(matters, variances, 1)
    scales = np.sqrt(halves) / np.sqrt(variances)
    log_deviations = halves * (np.log(variances) - np.log(variances.min(axis=0)))
    tally.check_spread(term, np.where(halves > 0, np.sqrt(variances), np.inf), means)
    x, present = tally.read(term, means[0])
    reach = Reach(means, scales, SQUARE_REACH)

    def observed(losses: Node) -> Node:
        return losses if present is None else losses * present

    exact = tally.within(reach, x, forgiving=True)

    def excess(winner: Winner) -> Node:
        """As a difference times a sum, so that what two classes share cancels exactly."""
        mean, scale = Take(means.T, winner.index), Take(scales.T, winner.index)
        offset = exact - mean
        difference = observed((mean - means) * scales - offset * (scale - scales))
        return sum_columns(difference * clip((exact - means) * scales + offset * scale, -LARGEST, LARGEST))

    tally.scores.append(for_each_cell(-log_deviations, present))
    tally.squares.append(Squares(sum_columns(observed(square((reach.hold(x) - means) * scales))), excess))


@emit.register
def emit_linear(term: Linear, tally: Tally) -> None:
    weight = term.folded_weight
    origins = np.zeros(len(term.columns)) if term.origins is None else term.origins
    slopes = times_weight(term.slopes.T, weight).T
    finite = np.where(np.isfinite(slopes), slopes, 0)
    if term.moments is not None and term.transform.name == "log":
        means, deviations = (each[tally.counted] for each in term.moments)
        tally.check_spread(term, np.where(term.column_weights > 0, deviations / means, np.inf), np.ones_like(means))
    x, present = tally.read(term, origins)
    x = tally.within(Reach(origins[None], finite, LINEAR_REACH), x) - origins
    score = dot(finite, x) + (0 if term.constants is None else term.constants[:, None] * weight)
    if term.intercepts is not None:
        score += for_each_cell(times_weight(term.intercepts.T, weight).T, present)
    for slope, allowed in (-np.inf, 0), (np.inf, 1):
        if (slopes == slope).any():
            tally.vetoes.append(where(dot(slopes == slope, where(equal(x, allowed), 0, 1)) < 1, 0, -np.inf))
    tally.scores.append(score if term.link is None else linked(term, score, tally))


@emit.register
def emit_quadratic(term: Quadratic, tally: Tally) -> None:
    weight, means = term.folded_weight, term.means[stand_in_classes(tally)]
    factors = term.factors * np.sqrt(np.abs(weight) / 2)
    factors = factors[stand_in_classes(tally)] if len(factors) > 1 else factors
    if not factors.size:  # every column is constant
        factors = np.zeros((1, 1, len(term.columns)))
    x, _ = tally.read(term, term.origins)
    reach = Reach(means, np.abs(factors).max(axis=1), SQUARE_REACH)
    exact = tally.within(reach, x, forgiving=term.link is None)
    constants, sign = Constant(term.constants[:, None] * weight), np.sign(weight)

    def loss(x: Node) -> Node:
        whitened = Product(factors, x - means)
        return sum_columns(whitened * whitened) * sign

    def excess(winner: Winner) -> Node:
        """As differences times sums. What the classes' factors have in common never enters a difference."""
        common = np.take_along_axis(factors, np.abs(factors).argmin(axis=0)[None], 0)
        mean = Take(means.T, winner.index)
        offset = exact - mean
        difference: Node = Product(factors, mean - means)
        theirs: Node = Product(common, offset)
        if len(factors) > 1:
            own = Product(factors - common, offset)
            winners = winner.pick(own)
            difference, theirs = difference + (own - winners), theirs + winners
        return tally.sum_of_held(difference * (difference + theirs * 2)) * sign

    if term.link is None:
        tally.scores.append(constants)
        tally.squares.append(Squares(loss(reach.hold(x)), excess))
    else:
        tally.scores.append(linked(term, constants - loss(exact), tally))


@emit.register
def emit_levels(term: LevelLookup, tally: Tally) -> None:
    inputs, tables = [tally.inputs[j] for j in term.columns], weighted_tables(term)
    arrivals = [(each.levels is not None, each.is_text) for each in inputs]
    for has_levels, is_text in sorted(set(arrivals)):
        positions = [p for p, arrival in enumerate(arrivals) if arrival == (has_levels, is_text)]
        columns, chosen = term.columns[positions], [inputs[p] for p in positions]
        sizes = np.array([len(tables[p]) for p in positions])
        own = [tables[p] for p in positions]
        if term.transform == GAP and has_levels:
            index = coded(columns, chosen)
            own = [table[[0] * len(each.levels or ()) + [1, 0]] for table, each in zip(own, chosen, strict=True)]
        elif term.transform == GAP:
            index = as_index(where(missing(Numbers(columns)), 1, 0))
        elif has_levels:
            index = coded(columns, chosen)
            if tally.refuses_unseen or any(each.may_doubt for each in chosen):
                tally.count_faults(
                    Take([np.arange(size + 3) > size + (not tally.refuses_unseen) for size in sizes], index)
                )
        else:
            index = given_codes(replace(term, columns=columns), sizes, tally)
        entries = Take([np.pad(table, [(0, 3), (0, 0)]) for table in own], index)  # for a gap, and what is unseen
        vetoes = any(np.isinf(table).any() for table in entries.tables)
        (tally.vetoes if vetoes else tally.scores).append(sum_columns(entries))


@emit.register
def emit_knots(term: KnotLookup, tally: Tally) -> None:
    knots, tables = [], weighted_tables(term)
    for j, own in enumerate(term.knots):
        knots.append(own * term.steps[j] if len(own) > 1 else np.arange(2.0))
        # Only differences between classes matter, and SQL need not write a column of zeros.
        tables[j] = (
            tables[j] - tables[j][:, [np.argmax(tally.counted)]] if len(own) > 1 else np.zeros((2, len(tally.counted)))
        )
    x, present = tally.read(term)
    widths = np.concatenate(list(map(np.diff, knots)))
    as_lines = tally.is_sql and len(tally.counted) <= FEW_CLASSES and bool((np.abs(np.log10(widths)) < 100).all())
    entries = (lines if as_lines else interpolated)(knots, tables, x - term.origins)
    tally.scores.append(sum_columns(entries if present is None else entries * present))


@emit.register
def emit_mixture(term: Mixture, tally: Tally) -> None:
    """A class's clusters take turns. One that has fewer than the others stands idle for the rest."""
    point, firsts = point_of(term, tally), np.cumsum(term.sizes) - term.sizes
    factors = np.tril(np.linalg.inv(np.linalg.cholesky(2 * term.covariances)))
    constants = term.log_shares + np.log(factors.diagonal(0, 1, 2)).sum(axis=1)
    offsets, logs = np.einsum("cij,cj->ci", factors, term.means), []
    for turn in range(term.sizes.max()):
        clusters, active = firsts + np.minimum(turn, term.sizes - 1), ((turn < term.sizes) & tally.counted)[:, None]
        whitened = Product(factors[clusters] * active[..., None], point) - offsets[clusters] * active
        logs.append(Constant(np.where(active, constants[clusters, None], IDLE)) - sum_columns(whitened * whitened))
    top = reduce(maximum, logs)
    densities = total([exp(maximum(each - top, -700)) for each in logs])
    tally.scores.append(linked(term, (top + log(densities)) / term.temperature, tally))


def point_of(term: Mixture, tally: Tally) -> Node:
    """A row's coordinates. A column of levels has a table of them, which ends in zeros for a gap and the unseen."""
    columns, parts = term.columns[term.sources], []
    arrivals = [(tally.inputs[j].levels is not None, tally.inputs[j].is_text) for j in columns]
    for arrival in sorted(set(arrivals)):
        positions = [p for p, each in enumerate(arrivals) if each == arrival]
        inputs, knots, values = [tally.inputs[j] for j in columns[positions]], [], []
        for p in positions:
            distinct, firsts = np.unique(term.knots[p], return_index=True)
            knots.append(distinct)
            values.append(term.values[p, firsts, None])
        if inputs[0].levels is None:
            x, present = tally.read(replace(term, columns=columns[positions]), term.knots[positions, 0])
            part = interpolated(knots, values, x) * (1 if present is None else present)
        else:
            codes = [np.arange(len(each.levels or ())) for each in inputs]
            tables = [np.pad(np.interp(c, k, v[:, 0]), (0, 3)) for c, k, v in zip(codes, knots, values, strict=True)]
            part = Take(tables, coded(columns[positions], inputs))
        parts.append(Product(np.eye(len(columns))[None, :, positions], part))
    return total(parts)


def lines(knots: list[Array], tables: list[Array], x: Node) -> Node:
    """As `interpolated`. Nothing here is so small that a product underflows, which PostgreSQL takes for an error."""
    x = clip(x, np.array([each[0] for each in knots]), np.array([each[-1] for each in knots])) + 1e-145 - 1e-145
    tables = [table.round(DECIMALS) for table in tables]
    slopes = [np.diff(table, axis=0) / np.diff(each)[:, None] for table, each in zip(tables, knots, strict=True)]
    return Lines([each[:-1] for each in knots], [table[:-1] for table in tables], slopes, x)


def interpolated(knots: list[Array], tables: list[Array], x: Node) -> Node:
    """Each column's table between its two or more knots, and held beyond them."""
    x = clip(x, np.array([each[0] for each in knots]), np.array([each[-1] for each in knots]))
    index = Search([each[:-1] for each in knots], x)
    width = Take(map(np.diff, knots), index)
    share = (x - Take([each[:-1] for each in knots], index) + width) / width - 1  # a quotient that cannot underflow
    rises = Take([np.diff(table, axis=0) for table in tables], index)
    return Take([table[:-1] for table in tables], index) + rises * share


def stand_in_classes(tally: Tally) -> Array:
    """Each class itself, or one that has weight in place of one whose values mean nothing."""
    return np.where(tally.counted, np.arange(len(tally.counted)), np.argmax(tally.counted))


def for_each_cell(values: Array, present: Node | None) -> Node:
    """Each class's sum of its values, over the cells that are not gaps."""
    return Constant(values.sum(axis=1, keepdims=True)) if present is None else dot(values, present)


def linked(term: Term, scores: Node, tally: Tally) -> Node:
    assert term.link is not None
    gap = best(scores) - scores
    tally.require(gap <= np.inf)
    gap = where(gap < term.link.largest_gap, gap, term.link.largest_gap)
    return log(gap + 1) * (-2 * term.weight) if term.link.logarithmic else gap * -term.weight


def weighted_tables(term: Lookup) -> list[Array]:
    return [times_weight(table, weight) for table, weight in zip(term.tables, term.column_weights, strict=True)]


def given_codes(term: LevelLookup, sizes: Array, tally: Tally) -> Node:
    """For cells that are codes already. One that has no entry is taken as a gap."""
    x, _ = tally.read(term, sizes)
    return as_index(where((x < Constant(sizes)) & (x > -1), x, sizes))


def coded(columns: Array, inputs: list[Input]) -> Node:
    """`Codes`, whether the levels all arrive as text or all as doubles."""
    if inputs[0].is_text:
        return Codes(columns)
    raw, sizes = Numbers(columns), np.array([len(each.encoding.levels) for each in inputs])
    found = [doubles_of(each.encoding) | {np.inf: size + 1} for each, size in zip(inputs, sizes, strict=True)]
    doubles, codes = [np.array(list(each)) for each in found], [np.array(list(each.values())) for each in found]
    nearest = Search(doubles, raw)
    unmatched = where(missing(raw), sizes, sizes + 1)
    return as_index(where(equal(raw, Take(doubles, nearest)), Take(codes, nearest), unmatched))
