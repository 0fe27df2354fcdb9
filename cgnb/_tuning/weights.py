"""This module learns WeightedNB's weights: each fold's model votes on the rows that it has not seen.

`fit` gives `tune` all its rows. A stream, `partial_fit` and `learn_one` give it their sample.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from enum import Enum
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from .._data.batch import Batch
from .._data.checks import Array
from .._data.tables import ArrayTable, Table
from .._encoding.cells import Cells, CodedRows, CodedTable
from .._families.correlations import Correlations
from .._families.mixtures import Mixtures
from .._families.values import ExactValues
from .._model.calibration import Calibration
from .._model.clocks import Clocks
from .._model.measuring import guides_of, measure_parts
from .._model.missing_votes import update_missing_votes
from .._model.model import Model, Part
from .._runtime.warnings import quiet
from .._statistics.bundle import Bundle
from .._statistics.histograms import BINS
from .._statistics.row_counts import RowCounts
from .clocks import find_clocks
from .clustering import find_clusters
from .corrections import fit_corrections
from .drifting import discount_lagging, keep_earlier, point_of
from .folds import Random, Split, measure_training_rows
from .optimiser import fit_temperature, fit_weights
from .tokens import add_token_votes, find_text_columns, share_weights
from .values import NamedValues, spread_weights
from .votes import FoldVoter, Votes, choose_rows, most_voted_rows

MOST_REPEATS = 4  # A splitter that holds rows out many times is followed until each was, on average, this often.
# Tuning reads each column up to ten times. A table of up to this many cells (2 MB) is turned into numbers only once.
CELLS_READ_ONCE = 2**18
FOLD_BINS = 2**26  # One pass measures at most this many folds x classes x columns x bins, which take 512 MB.
# Correlations cost the cube of their columns in each class. So these limits hold where only mixtures were asked for.
FEW_CORRELATED = 256  # This many columns are cheap enough however few the rows are.
MOST_CORRELATED = 1024  # Up to this many are taken if there are two rows for each.
MOST_COVARIANCES = 2**23  # Classes x columns^2 stay within this, which takes 64 MB.
# With fewer held-out rows than this for each weight and bias, those fit the rows and are too sure of others.
ROWS_PER_PARAMETER = 20
# A temperature is then fitted to rows that are kept spare.
LEAST_SPARE_ROWS = 100  # Fewer would add more noise than they remove.
MOST_SPARE_ROWS = 1000  # This many give the temperature to a few per cent.


class Renewal(Enum):
    """This says which of a model's terms over several columns are measured anew from the rows that it is tuned on."""

    ALL = "The rows are all that the model has learned."
    CLUSTERS = "The rows stand for all. The covariances, which merge exactly, are kept if their columns are the same."
    NONE = "The model has learned much else, which measuring anew would lose."


@dataclass(frozen=True)
class Plan:
    """A plan holds what an estimator's parameters say about tuning."""

    split: Callable[[Batch, Random], Iterable[Split] | None]  # It gives None if `cv` cannot split those rows.
    make_random: Callable[[], Random]
    n_jobs: int | None


def tune(model: Model, batch: Batch, plan: Plan, renewal: Renewal = Renewal.ALL) -> Model:
    """Return the model with weights, and any terms over several columns, fitted to a batch that it has learned."""
    if not model.weight.any():
        model.check_ready()  # This raises, and says that every weight is zero.
    with quiet():  # Training has given the warnings.
        rows = TuningRows(model, batch, plan)
        if (splits := plan.split(rows.read(), rows.random)) is None:
            return model
        if renewal is not Renewal.NONE:
            model = find_interactions(model, rows, renewal)
        held_out = HeldOutVotes(model, rows)
        held_out.vote(splits)
        calibration = held_out.fit_calibration()
    return update_missing_votes(replace(model, calibration=calibration))


class TuningRows:
    """This holds the rows that a model is tuned on, and reads them by its encoder."""

    def __init__(self, model: Model, batch: Batch, plan: Plan) -> None:
        self.batch, self.random, self.n_jobs = batch, plan.make_random(), plan.n_jobs
        self.cells = Cells(batch.table, model.encoder.encodings, plan.n_jobs, is_training=True)
        self.read_cells = partial(self.cells.for_scoring, False)  # A row of weight 0 may hold an unknown category.
        self.whole: CodedTable | CodedRows = self.read_cells()
        if batch.table.n_rows * batch.table.n_cols <= CELLS_READ_ONCE:
            self.whole = self.whole.take(np.arange(batch.table.n_rows))

    def read_table(self, columns: list[int]) -> Table:
        """Return the cells of those columns as numbers."""
        if isinstance(self.whole, CodedRows) and all(self.cells.encodings[j].reads == "numbers" for j in columns):
            return ArrayTable(self.whole.array[:, columns])
        return self.read_cells(columns)

    def read(self, columns: Array | None = None) -> Batch:
        """Return the rows with the cells of those columns, or of all, as numbers."""
        return self.batch._replace(table=self.whole if columns is None else self.read_table(columns.tolist()))


def find_interactions(model: Model, rows: TuningRows, renewal: Renewal) -> Model:
    """Return the model with the correlations and the mixture that its settings ask for. The folds share the centres."""
    encodings, settings = model.encoder.encodings, model.settings
    numeric = np.flatnonzero([encoding.reads == "numbers" for encoding in encodings])
    has_categories = np.array([len(encoding.categories) > 0 for encoding in encodings])
    columns, mixture = np.union1d(numeric, np.flatnonzero(has_categories)), None
    if settings["mixtures"] and len(columns):
        mixture = find_clusters(rows.read(columns), columns, has_categories[columns].tolist(), rows.random, rows.n_jobs)
    supported = np.clip(rows.batch.table.n_rows / 2, FEW_CORRELATED, MOST_CORRELATED)
    if not settings["correlations"] and len(numeric) > min(supported, np.sqrt(MOST_COVARIANCES / len(model.classes))):
        numeric = np.intersect1d(numeric, mixture.columns if mixture else numeric[:0])

    def measure(family: type[Correlations | Mixtures], columns: Array, *guides: Part) -> Part:
        """Return the family's statistics of these rows. Those of a sample stand for all the rows."""
        [part] = measure_parts({family: columns}, rows.read_table, rows.batch, settings, rows.n_jobs, guides)
        statistics: Any = part.statistics.scale(model.weight.sum() / part.statistics.weight.sum())
        return part._replace(statistics=statistics.standing_for(model.begun_sample.n_tuned.round()))

    parts = [part for part in model.parts if part.family not in (Correlations, Mixtures)]
    is_asked_for = settings["correlations"] or settings["mixtures"]
    if is_asked_for and len(numeric) and not RowCounts.from_batch(rows.batch).is_small.all():
        known = [part for part in model.parts if part.family is Correlations and np.array_equal(part.columns, numeric)]
        parts.append(known[0] if known and renewal is Renewal.CLUSTERS else measure(Correlations, numeric))
    if mixture:
        parts.append(measure(Mixtures, mixture.columns, mixture))
    return replace(model, parts=tuple(parts))


class HeldOutVotes:
    """This gathers the votes that a model's folds cast on rows that they have not seen, and fits weights to them."""

    def __init__(self, model: Model, rows: TuningRows) -> None:
        # The weights are learned at the classes' own shares, so that stated priors shift the answers by Bayes's rule.
        settings = {**model.settings, "priors": None}
        self.model = replace(model, settings=settings, assigned_priors=None, calibration=None, given=None, sample=None)
        self.earlier, self.new_share = model.calibration, model.sample.new_share if model.sample else 0.0
        self.rows, self.log_priors = rows, self.model.log_priors  # This raises if no row has weight.
        self.clocks: Clocks | None = None
        self.values = NamedValues(model)
        self.named = self.values.columns  # Their second votes follow the model's own.
        self.voting_parts = [part for part in model.parts if part.family is not ExactValues]
        self.texts = find_text_columns(model)  # The votes of their pairs and 4-grams come last.
        self.blocks: list[Votes] = []
        self.numbers: list[Array] = []  # These are the cells of the blocks' rows, kept only for corrections.
        self.spare: list[Iterator[Votes]] = []  # These votes are cast only once the weights are known.
        self.learns_biases = True

    def vote(self, splits: Iterable[Split]) -> None:
        """Gather the votes on as many rows as memory allows, and set aside spare rows if those are few."""
        model, batch, random = self.model, self.rows.batch, self.rows.random
        if not model.parts:  # Nothing was observed.
            return
        codes, weights = batch.labels.codes.array(), batch.weights.values
        is_free = np.ones(len(codes), bool) if weights is None else weights > 0
        n_votes = model.n_votes + len(self.named) + 2 * len(self.texts)
        n_rows, most = int(is_free.sum()), most_voted_rows(n_votes, len(model.classes))
        n_spare = 0  # Spare rows cost as much to vote on as the others, so there are at most twice as many.
        if min(n_rows, most) < ROWS_PER_PARAMETER * (n_votes + len(model.classes)):
            if n_rows // 5 >= LEAST_SPARE_ROWS:
                most = min(most, n_rows - n_rows // 5)
            n_spare = min(n_rows - most, MOST_SPARE_ROWS, 2 * most)
        chosen, evidence = choose_rows(batch, np.flatnonzero(is_free), most, model.weight, random)
        self.learns_biases = bool(np.count_nonzero(model.weight) <= most)  # Otherwise some classes have no row.
        is_free[chosen] = False
        if n_spare < LEAST_SPARE_ROWS:
            n_spare = 0
        numbers, n_left = self.rows.whole.take(chosen), MOST_REPEATS * len(chosen)
        self.clocks = find_clocks(model, numbers.array, batch)
        at_once = max(FOLD_BINS // (len(model.classes) * batch.table.n_cols * BINS), 1)
        for held_out, fold in measure_training_rows(batch, splits, self.measure, at_once):
            held_out = held_out[fold.weight[codes[held_out]] > 0]  # A row of any other class says nothing.
            places = np.flatnonzero(np.isin(chosen, held_out, kind="table"))
            spare = held_out[is_free[held_out]]
            if not len(places):
                continue
            voter = FoldVoter(self.model_of(fold), self.log_priors, self.clocks, self.rows.n_jobs)
            own = numbers.take(places)
            self.blocks += self.cast_votes(voter, fold, own, chosen[places], evidence[places])
            if model.settings["mixtures"]:
                self.numbers.append(own.array)
            if n_spare > 0 and len(spare):
                spare, spare_evidence = choose_rows(batch, spare, n_spare, model.weight, random)
                own = self.rows.whole.take(spare)
                self.spare.append(self.cast_votes(voter, fold, own, spare, spare_evidence))
                n_spare -= len(spare)
            n_left -= len(places)
            if n_left <= 0:
                break

    def cast_votes(
        self, voter: FoldVoter, fold: Bundle, cells: CodedRows, rows: Array, evidence: Array
    ) -> Iterator[Votes]:
        """Yield a fold's votes on those rows of the batch, which have those cells, with some columns' further votes."""
        batch = self.rows.batch
        blocks = voter.vote(cells, batch.labels.codes.array()[rows], evidence)
        if len(self.named):
            blocks = self.values.add_votes(blocks, voter.fold, fold.members[ExactValues.name], cells.array)
        return add_token_votes(blocks, voter.fold, batch.table, rows) if len(self.texts) else blocks

    def model_of(self, fold: Bundle) -> Model:
        """Return the model of a fold's statistics, without the votes by exact value."""
        parts = tuple(part._replace(statistics=fold.members[part.family.name]) for part in self.voting_parts)
        return replace(self.model, weight=fold.weight, parts=parts)

    def measure(self, batch: Batch) -> Bundle:
        """Return every family's statistics of the same table, with other weights or with a class for each fold."""
        members, places = {}, [k % len(self.model.classes) for k in range(len(batch.labels.classes))]
        for family, columns, known in guides_of(self.voting_parts, places):
            own = batch._replace(table=self.rows.read_table(columns.tolist()))
            members[family.name] = family.measure_again(own, self.model.settings, self.rows.n_jobs, known)
        if len(self.named):
            own = batch._replace(table=self.rows.read_table(self.values.counted_columns.tolist()))
            members[ExactValues.name] = self.values.statistics.recount(own, self.rows.n_jobs)
        return Bundle(members)

    def fit_calibration(self) -> Calibration:
        """Return the weights and biases. If the rows could test no vote, every weight is 1, as in plain naive Bayes."""
        n_votes, n_classes = self.model.n_votes, len(self.model.classes)
        n_columns = self.model.encoder.schema.n_features
        classes = {k for votes in self.blocks for k in np.unique(votes.truth).tolist()}
        point = fit_weights(self.blocks, self.learns_biases) if len(classes) > 1 else None
        if point is None:
            return Calibration(np.ones(n_votes), np.zeros(n_classes), clocks=self.clocks)
        if self.spare:
            point = fit_temperature(point, chain.from_iterable(self.spare), n_columns, n_votes - n_columns)
        elif (half_life := self.model.settings["half_life"]) and self.learns_biases:
            point = discount_lagging(point, self.blocks, slice(n_columns, n_votes), half_life)
        if self.new_share and self.earlier is not None and len(self.earlier.weights) == n_votes:
            earlier = point_of(self.earlier, point, self.named, self.texts)
            point = keep_earlier(point, earlier, self.blocks, self.new_share)
        weights, of_values, _, biases = np.split(point.copy(), [n_votes, n_votes + len(self.named), -n_classes])
        value_weights, token_shares = spread_weights(self.named, of_values, n_columns), None
        if len(self.texts):
            weights[self.texts], token_shares = share_weights(self.texts, point[:-n_classes], self.blocks, n_columns)
        calibration = Calibration.round_from(weights, biases, value_weights)._replace(clocks=self.clocks)
        calibration = calibration.with_token_shares(token_shares)
        if not self.numbers or self.spare:  # Rows that are too few for the weights have nothing left to correct with.
            return calibration
        return calibration._replace(
            corrections=fit_corrections(self.model, self.clocks, self.blocks, point, np.vstack(self.numbers))
        )
