"""Turns each form of term into nodes of the graph. Each emitter follows its form's scorer in src/score."""

from __future__ import annotations

from dataclasses import replace
from functools import singledispatch

import numpy as np

from .._data.checks import Array
from .._terms.base import Term, times_weight
from .._terms.linear import Linear
from .._terms.lookup import CategoryLookup, KnotLookup, Lookup, ValueLookup
from .._terms.mixture import Mixture
from .._terms.normal import Normal
from .._terms.quadratic import Quadratic
from .._terms.transforms import IS_MISSING
from ._categories import CategoryTables
from ._graph import (
    Constant,
    KeySearch,
    Lines,
    Node,
    Numbers,
    Product,
    Take,
    TextCodes,
    as_index,
    clip,
    dot,
    equal,
    exp,
    largest,
    log,
    max_classes,
    maximum,
    missing,
    square,
    sum_columns,
    total,
    where,
)
from ._sums import SafeRange, Squares, Sums, Winner
from ._transforms import LARGEST

# Within this many deviations, a sum of thousands of squares, or of products, stays below the largest double.
SAFE_FOR_SQUARES = 1e140
SAFE_FOR_PRODUCTS = 1e304
FEW_CLASSES = 3  # Up to this many, SQL is shorter if each class searches the knots for itself.
DECIMALS = 13  # Those searches round their entries to this many, which is far finer than the promised 1e-9.
NO_CLUSTER = -1e100  # This is the log density of a cluster that pads a class to the largest number.
SPECIAL_CODES = 3  # A missing value, an unseen category and a doubtful text follow the categories.


@singledispatch
def emit(term: Term, sums: Sums) -> None:
    """Add a term's scores to the sums, with any reasons that it has to refuse a row."""
    raise NotImplementedError(f"A {type(term).__name__} term cannot be exported.")


@emit.register
def emit_normal(term: Normal, sums: Sums) -> None:
    """Add the normal log densities. A column that is alike in all classes adds nothing."""
    means, variances = term.means[replace_empty_classes(sums)], term.variances[replace_empty_classes(sums)]
    matters = (means != means[0]).any(axis=0) | (variances != variances[0]).any(axis=0)
    halves, variances = term.column_weights / 2 * matters, np.where(matters, variances, 1)
    scales = np.sqrt(halves) / np.sqrt(variances)
    log_deviations = halves * (np.log(variances) - np.log(variances.min(axis=0)))
    sums.check_spread(term, np.where(halves > 0, np.sqrt(variances), np.inf), means)
    x, present = sums.read(term, means[0])
    safe_range = SafeRange(means, scales, SAFE_FOR_SQUARES)

    def observed(losses: Node) -> Node:
        return losses if present is None else losses * present

    exact = sums.avoid_overflow(safe_range, x, saturates=True)

    def excess(winner: Winner) -> Node:
        """Write each difference of squares as a difference times a sum, so that what classes share cancels."""
        mean, scale = Take(means.T, winner.index), Take(scales.T, winner.index)
        offset = exact - mean
        difference = observed((mean - means) * scales - offset * (scale - scales))
        return sum_columns(difference * clip((exact - means) * scales + offset * scale, -LARGEST, LARGEST))

    sums.scores.append(sum_present(-log_deviations, present))
    sums.squares.append(Squares(sum_columns(observed(square((safe_range.clip(x) - means) * scales))), excess))


@emit.register
def emit_linear(term: Linear, sums: Sums) -> None:
    """Add slopes times cells. An infinite slope rules its class out, for all values but one."""
    weight = term.folded_weight
    origins = np.zeros(len(term.columns)) if term.origins is None else term.origins
    slopes = times_weight(term.slopes.T, weight).T
    finite = np.where(np.isfinite(slopes), slopes, 0)
    if term.moments is not None and term.transform.name == "log":
        means, deviations = (each[sums.has_weight] for each in term.moments)
        sums.check_spread(term, np.where(term.column_weights > 0, deviations / means, np.inf), np.ones_like(means))
    x, present = sums.read(term, origins)
    x = sums.avoid_overflow(SafeRange(origins[None], finite, SAFE_FOR_PRODUCTS), x) - origins
    score = dot(finite, x) + (0 if term.constants is None else term.constants[:, None] * weight)
    if term.intercepts is not None:
        score += sum_present(times_weight(term.intercepts.T, weight).T, present)
    for slope, allowed in (-np.inf, 0), (np.inf, 1):
        if (slopes == slope).any():
            sums.vetoes.append(where(dot(slopes == slope, where(equal(x, allowed), 0, 1)) < 1, 0, -np.inf))
    sums.scores.append(score if term.link is None else apply_link(term, score, sums))


@emit.register
def emit_quadratic(term: Quadratic, sums: Sums) -> None:
    """Add each class's constant, less the squared length of the whitened row."""
    weight, means = term.folded_weight, term.means[replace_empty_classes(sums)]
    factors = term.factors * np.sqrt(np.abs(weight) / 2)
    factors = factors[replace_empty_classes(sums)] if len(factors) > 1 else factors
    if not factors.size:  # Every column is constant.
        factors = np.zeros((1, 1, len(term.columns)))
    x, _ = sums.read(term, term.origins)
    safe_range = SafeRange(means, np.abs(factors).max(axis=1), SAFE_FOR_SQUARES)
    exact = sums.avoid_overflow(safe_range, x, saturates=term.link is None)
    constants, sign = Constant(term.constants[:, None] * weight), np.sign(weight)

    def loss(x: Node) -> Node:
        whitened = Product(factors, x - means)
        return sum_columns(whitened * whitened) * sign

    def excess(winner: Winner) -> Node:
        """Write the differences of squares as differences times sums. What the classes' factors share is kept apart."""
        common = np.take_along_axis(factors, np.abs(factors).argmin(axis=0)[None], 0)
        mean = Take(means.T, winner.index)
        offset = exact - mean
        difference: Node = Product(factors, mean - means)
        theirs: Node = Product(common, offset)
        if len(factors) > 1:
            own = Product(factors - common, offset)
            winners = winner.pick(own)
            difference, theirs = difference + (own - winners), theirs + winners
        return sums.sum_products(difference * (difference + theirs * 2)) * sign

    if term.link is None:
        sums.scores.append(constants)
        sums.squares.append(Squares(loss(safe_range.clip(x)), excess))
    else:
        sums.scores.append(apply_link(term, constants - loss(exact), sums))


@emit.register
def emit_lookup(term: CategoryLookup, sums: Sums) -> None:
    """Add each column's entry for its category. A table may instead go by whether the value is missing."""
    all_tables = weight_tables(term)
    for positions in group_by_input_type(term.columns, sums):
        columns, tables = term.columns[positions], [all_tables[p] for p in positions]
        sizes = np.array([len(table) for table in tables])
        if sums.inputs[columns[0]].tables is not None:
            index = read_categories(columns, sums)
            if (
                term.transform == IS_MISSING
            ):  # Entry 0 is for each category and for an unseen one, and 1 for a missing value.
                counts = [len(sums.inputs[j].encoding.categories) for j in columns]
                tables = [table[[0] * count + [1, 0]] for table, count in zip(tables, counts, strict=True)]
        elif term.transform == IS_MISSING:
            index = as_index(where(missing(Numbers(columns)), 1, 0))
        else:  # The cells are codes already. One that has no entry is taken as missing.
            x, _ = sums.read(replace(term, columns=columns), sizes)
            index = as_index(where((x < Constant(sizes)) & (x > -1), x, sizes))
        entries = Take([np.pad(table, [(0, SPECIAL_CODES), (0, 0)]) for table in tables], index)
        rules_out = any(np.isinf(table).any() for table in entries.tables)
        (sums.vetoes if rules_out else sums.scores).append(sum_columns(entries))


@emit.register
def emit_knots(term: KnotLookup, sums: Sums) -> None:
    """Add each column's table, interpolated between its knots."""
    knots, tables = [], weight_tables(term)
    for j, own in enumerate(term.knots):
        knots.append(own * term.steps[j] if len(own) > 1 else np.arange(2.0))
        # Only differences between classes matter, and SQL need not write a column of zeros.
        tables[j] = (
            tables[j] - tables[j][:, [np.argmax(sums.has_weight)]]
            if len(own) > 1
            else np.zeros((2, len(sums.has_weight)))
        )
    x, present = sums.read(term)
    widths = np.concatenate(list(map(np.diff, knots)))
    as_lines = sums.is_sql and len(sums.has_weight) <= FEW_CLASSES and bool((np.abs(np.log10(widths)) < 100).all())
    entries = (interpolate_as_lines if as_lines else interpolate)(knots, tables, x - term.origins)
    sums.scores.append(sum_columns(entries if present is None else entries * present))


@emit.register
def emit_values(term: ValueLookup, sums: Sums) -> None:
    """Add the entry of each cell that equals one of its column's values."""
    x, present = sums.read(term)
    nearest = KeySearch(list(term.values), x)
    matches = where(equal(x, Take(term.values, nearest)), 1 if present is None else present, 0)
    # Only differences between classes matter, and SQL need not write a column of zeros.
    tables = [table - table[:, [np.argmax(sums.has_weight)]] for table in weight_tables(term)]
    sums.scores.append(sum_columns(Take(tables, nearest) * matches))


@emit.register
def emit_mixture(term: Mixture, sums: Sums) -> None:
    """Add the log of each class's summed cluster densities. One node holds every class's cluster of the same rank."""
    point, firsts = read_coordinates(term, sums), np.cumsum(term.sizes) - term.sizes
    factors = np.tril(np.linalg.inv(np.linalg.cholesky(2 * term.covariances)))
    constants = term.log_shares + np.log(factors.diagonal(0, 1, 2)).sum(axis=1)
    offsets, logs = np.einsum("cij,cj->ci", factors, term.means), []
    for rank in range(term.sizes.max()):
        clusters, active = firsts + np.minimum(rank, term.sizes - 1), ((rank < term.sizes) & sums.has_weight)[:, None]
        whitened = Product(factors[clusters] * active[..., None], point) - offsets[clusters] * active
        logs.append(
            Constant(np.where(active, constants[clusters, None], NO_CLUSTER)) - sum_columns(whitened * whitened)
        )
    top = largest(logs)
    densities = total([exp(maximum(each - top, -700)) for each in logs])
    sums.scores.append(apply_link(term, (top + log(densities)) / term.temperature, sums))


def read_coordinates(term: Mixture, sums: Sums) -> Node:
    """Return the row's point, of shape (1, coordinates). A missing value or an unseen category gives 0."""
    columns, parts = term.columns[term.sources], []
    for positions in group_by_input_type(columns, sums):
        if sums.inputs[columns[positions[0]]].tables is None:
            knots, values = [], []
            for p in positions:
                distinct, firsts = np.unique(term.knots[p], return_index=True)
                knots.append(distinct)
                values.append(term.values[p, firsts, None])
            x, present = sums.read(replace(term, columns=columns[positions]), term.knots[positions, 0])
            part = interpolate(knots, values, x) * (1 if present is None else present)
        else:
            tables = [term.tabulate_coordinate(p, len(sums.inputs[columns[p]].encoding.categories)) for p in positions]
            codes = read_categories(columns[positions], sums)
            part = Take([np.pad(table, (0, SPECIAL_CODES)) for table in tables], codes)
        parts.append(Product(np.eye(len(columns))[None, :, positions], part))
    return total(parts)


def interpolate_as_lines(knots: list[Array], tables: list[Array], x: Node) -> Node:
    """Return what `interpolate` does, as `Lines`. No product there underflows, which PostgreSQL takes for an error."""
    x = clip(x, np.array([each[0] for each in knots]), np.array([each[-1] for each in knots])) + 1e-145 - 1e-145
    tables = [table.round(DECIMALS) for table in tables]
    slopes = [np.diff(table, axis=0) / np.diff(each)[:, None] for table, each in zip(tables, knots, strict=True)]
    return Lines([each[:-1] for each in knots], [table[:-1] for table in tables], slopes, x)


def interpolate(knots: list[Array], tables: list[Array], x: Node) -> Node:
    """Return each column's table interpolated at x. A column has two or more knots, and is constant beyond them."""
    x = clip(x, np.array([each[0] for each in knots]), np.array([each[-1] for each in knots]))
    index = KeySearch([each[:-1] for each in knots], x)
    width = Take(map(np.diff, knots), index)
    share = (x - Take([each[:-1] for each in knots], index) + width) / width - 1  # This quotient cannot underflow.
    rises = Take([np.diff(table, axis=0) for table in tables], index)
    return Take([table[:-1] for table in tables], index) + rises * share


def replace_empty_classes(sums: Sums) -> Array:
    """Return the classes' numbers, with a class that has weight in place of each that has none."""
    return np.where(sums.has_weight, np.arange(len(sums.has_weight)), np.argmax(sums.has_weight))


def sum_present(values: Array, present: Node | None) -> Node:
    """Return each class's sum of `values`, which is (classes, columns), over the cells that are not missing."""
    return Constant(values.sum(axis=1, keepdims=True)) if present is None else dot(values, present)


def apply_link(term: Term, scores: Node, sums: Sums) -> Node:
    """Return a named term's vote: how far each class's score is below the best, softened by the link and weighted."""
    assert term.link is not None
    deficit = max_classes(scores) - scores
    sums.require(deficit <= np.inf)
    deficit = where(deficit < term.link.largest_shortfall, deficit, term.link.largest_shortfall)
    return log(deficit + 1) * (-2 * term.weight) if term.link.logarithmic else deficit * -term.weight


def weight_tables(term: Lookup) -> list[Array]:
    """Return each column's table times that column's weight."""
    return [times_weight(table, weight) for table, weight in zip(term.tables, term.column_weights, strict=True)]


def group_by_input_type(columns: Array, sums: Sums) -> list[list[int]]:
    """Group the positions in `columns` by how they arrive: as numbers, as categories in doubles, or as text."""
    types = [(sums.inputs[j].tables is not None, sums.inputs[j].is_text) for j in columns]
    return [[p for p, each in enumerate(types) if each == wanted] for wanted in sorted(set(types))]


def read_categories(columns: Array, sums: Sums) -> Node:
    """Return the codes of columns that all arrive as text or all as doubles, and refuse a row whose code forbids it."""
    inputs = [sums.inputs[j] for j in columns]
    tables = [column.tables for column in inputs if column.tables is not None]
    codes = TextCodes(columns) if inputs[0].is_text else find_doubles(Numbers(columns), tables)
    if sums.refuses_unseen or any(column.may_be_doubtful for column in inputs):
        is_refused = [
            0,
            sums.refuses_unseen,
            1,
        ]  # These are for a missing value, an unseen category and a doubtful text.
        sums.count_refusals(Take([np.append(np.zeros(each.n_categories), is_refused) for each in tables], codes))
    return codes


def find_doubles(x: Node, tables: list[CategoryTables]) -> Node:
    """Return the codes of categories that arrive as doubles. Infinity ends each table, so that none is empty."""
    entries = [each.by_double | {np.inf: each.unseen} for each in tables]
    doubles, codes = [np.array(list(each)) for each in entries], [np.array(list(each.values())) for each in entries]
    missing_codes, unseen_codes = np.array([(each.missing, each.unseen) for each in tables]).T
    nearest, unmatched = KeySearch(doubles, x), where(missing(x), missing_codes, unseen_codes)
    return as_index(where(equal(x, Take(doubles, nearest)), Take(codes, nearest), unmatched))
