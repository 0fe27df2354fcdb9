"""This module finds a weight for each voter and a bias for each class, by the penalised log-loss of held-out votes.

A *point* is the weights followed by the biases.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from .._data.checks import Array
from .votes import Votes

# The penalties are priors, in the summed log-loss's own units. So they guide a few rows, and yield to many.
TIE = 16.0  # Most useful voters' weights lie about 1/4 from a common value, which is learned too.
# A few lie far from it, so that prior has heavy tails: a tie is halved at the root of this many standard deviations.
# Both numbers were chosen on twenty sets of a few hundred rows.
TAILS = 3.0
RIDGE = 0.1  # A useful voter's weight stays within about 3 of 1, even if the classes can be separated.
BIAS_RIDGE = 1.0  # A bias is about 1.
TEMPERATURE_RIDGE = 4.0  # Spare rows move a factor on the weights, or on the biases, by about 1/2.
# To count as useful, a voter must beat chance by a bar, in standard errors. The bar is a share of the best voter's
# margin, since doubt is cheap beside strong evidence and dear when all is weak. Chance often passes 1.5, and never 4.
BAR_SHARE = 0.2
LOWEST_BAR = 1.5
HIGHEST_BAR = 4.0
# A Newton step that promises less than this is the last. Chance puts 0.5 into each parameter, however many the rows.
LEAST_GAIN = 0.1
# This many rows for each parameter give the curvature to about a third, which is enough to steer by.
ROWS_FOR_EACH = 32
MOST_STEPS = 50  # About four are taken.
DENSE_SIZE = 512  # With more weights and biases than this, the Hessian is never formed, since it costs their square.


def find_margins(blocks: list[Votes]) -> Array | None:
    """Return by how many standard errors each voter alone improves on the priors, or None if no vote ever varies."""
    gains, variances = np.sum([votes.gains() for votes in blocks], axis=0, dtype=float)
    if not variances.any():
        return None
    return np.divide(gains, np.sqrt(variances), out=np.zeros(len(gains)), where=variances > 0)


def fit_weights(blocks: list[Votes], learns_biases: bool = True) -> Array | None:
    """Return the point of least penalised loss, with no weight below 0. Return None if no vote ever varies."""
    if (margins := find_margins(blocks)) is None:
        return None
    bar = float(np.clip(BAR_SHARE * margins.max(), LOWEST_BAR, HIGHEST_BAR))
    useful = 1 - (bar / np.maximum(margins, bar)) ** 2  # It is 0 up to the bar, and nears 1 far beyond it.
    zeros = np.zeros(len(blocks[0].log_priors))
    ties = TIE * useful + 2 * bar**2 * (1 - useful)  # A useless voter's weight lies within about 1 / bar of 0.
    loose = ties

    def penalty_near(point: Array) -> Penalty:
        """Loosen each tie as far as its weight strays at that point, and return the penalty with those ties.

        Doing so before each step minimises Student's penalty, by iteratively reweighted least squares.
        """
        nonlocal loose
        weights = point[: len(useful)]
        common = (loose * useful) @ weights / (loose @ useful**2 or 1)
        loose = ties / (1 + ties * (weights - common * useful) ** 2 / TAILS)
        return Penalty(
            stiffness=np.append(loose + RIDGE, zeros + BIAS_RIDGE),
            shared=np.append(loose * useful / np.sqrt(loose @ useful**2 or 1), zeros),
            pull=np.append(RIDGE * useful, zeros),
        )

    problem = Problem(blocks, penalty_near, learns_biases)
    # A timid start keeps the probabilities off 0 and 1, where the loss has no curvature to steer by.
    start = np.append(useful / np.sqrt(useful.sum() + 1), zeros)
    n_rows = sum(len(votes.truth) for votes in blocks)
    stride = max(min(n_rows // (ROWS_FOR_EACH * len(start)), len(blocks) // 3), 1)
    if stride > 1:
        start = problem._replace(blocks=thin_blocks(blocks, stride)).minimise(start)
    return problem.minimise(start, stride)


def fit_temperature(point: Array, spare: Iterable[Votes], n_columns: int, n_terms: int) -> Array:
    """Return a point that was fitted to few rows, corrected in a few directions so that it suits spare rows best.

    The first `n_columns` voters are the columns, and the next `n_terms` are terms over several columns. Each term's
    weight is fitted again. The other weights share one factor, and the biases another. A weight that all the columns
    have alike is added, which is sounder than their own when those are mostly noise. Only a row's summed scores in each
    direction are held, so the rows take little memory.
    """
    blocks: list[Votes] = []
    terms = np.arange(n_columns, n_columns + n_terms)
    directions = np.zeros((3 + n_terms, len(point)))
    for votes in spare:
        if not blocks:
            n_voters = len(votes.values)
            directions[0, :n_voters] = point[:n_voters]
            directions[1, n_voters:] = point[n_voters:]
            directions[2, :n_columns] = point[:n_columns].mean()
            directions[0, terms] = 0
            directions[3:, terms] = np.eye(n_terms)
        blocks.append(votes._replace(values=np.stack([votes.scores(direction) for direction in directions])))
    zeros = np.zeros(len(blocks[0].log_priors))
    as_fitted = np.concatenate([[1, 1, 0], point[terms], zeros])
    ridges = np.full(len(as_fitted), TEMPERATURE_RIDGE)
    problem = Problem(blocks, lambda _: Penalty(ridges, 0 * ridges, ridges * as_fitted), learns_biases=False)
    return problem.minimise(as_fitted / 2)[: len(directions)] @ directions


class Penalty(NamedTuple):
    """The penalty is (sum(stiffness * point^2) - (shared . point)^2) / 2 - pull . point.

    Each array is as long as a point. Moving along `shared`, which changes the useful weights together, costs little.
    """

    stiffness: Array
    shared: Array
    pull: Array

    def at(self, point: Array) -> float:
        """Return the penalty at a point."""
        return float(point @ (self.hessian_times(point) / 2 - self.pull))

    def hessian_times(self, direction: Array) -> Array:
        """Return the penalty's Hessian times a direction."""
        return self.stiffness * direction - self.shared * (self.shared @ direction)


class Problem(NamedTuple):
    """The loss of some held-out rows plus a penalty, as a function of the point."""

    blocks: list[Votes]
    penalty_near: Callable[[Array], Penalty]  # It gives the quadratic that stands for the penalty near a point.
    learns_biases: bool  # If not, the biases stay where they start.

    def minimise(self, point: Array, stride: int = 1) -> Array:
        """Return the best point, by Newton's method from that one. One block in `stride` gives the curvature.

        Each step is cut back to where no weight is below 0, and halved until it lowers the loss.
        """
        is_weight = np.arange(len(point)) < len(self.blocks[0].values)
        least = np.where(is_weight, 0, -np.inf)
        loss, probas = self.evaluate(point)
        for _ in range(MOST_STEPS):
            penalty = self.penalty_near(point)
            gradient = penalty.hessian_times(point) - penalty.pull
            gradient = sum((votes.gradient(proba) for votes, proba in zip(self.blocks, probas, strict=True)), gradient)
            is_free = np.where(is_weight, (point > 0) | (gradient < 0), self.learns_biases)
            step = self.newton_step(penalty, gradient, is_free, probas, stride)
            if -gradient @ step / 2 < LEAST_GAIN:
                return np.maximum(point + step, least)
            for length in 0.5 ** np.arange(30):
                trial = np.maximum(point + length * step, least)
                trial_loss, probas = self.evaluate(trial)
                if trial_loss + penalty.at(trial) < loss + penalty.at(point):
                    break
                stride = 1  # The thinned blocks may have missed a vote that few rows cast.
            else:  # Rounding hides what is left to gain.
                break
            point, loss = trial, trial_loss
        return point

    def evaluate(self, point: Array) -> tuple[float, list[Array]]:
        """Return the loss without the penalty, and each block's probabilities."""
        posteriors = [votes.posterior(point) for votes in self.blocks]
        return sum(loss for loss, _ in posteriors), [proba for _, proba in posteriors]

    def newton_step(self, penalty: Penalty, gradient: Array, is_free: Array, probas: list[Array], stride: int) -> Array:
        """Return the step to the least point of the loss's quadratic model, in which only the free parameters move."""
        pairs = list(zip(thin_blocks(self.blocks, stride), probas[::stride], strict=True))

        def hessian_times(direction: Array) -> Array:
            products = (votes.hessian_times(proba, direction) for votes, proba in pairs)
            return is_free * sum(products, penalty.hessian_times(direction))

        if len(gradient) > DENSE_SIZE:
            return solve_by_conjugate_gradients(hessian_times, -gradient * is_free)
        n_voters = len(self.blocks[0].values)
        voters = np.flatnonzero(is_free[:n_voters])  # Many weights rest at 0, and their curvature is not needed.
        kept = np.append(voters, np.arange(n_voters, len(gradient)))
        stiffness, shared = penalty.stiffness[kept], penalty.shared[kept]
        hessian = np.diag(stiffness) - np.outer(shared, shared)
        hessian = sum((votes.hessian(proba, voters) for votes, proba in pairs), hessian)
        step = np.zeros(len(gradient))
        step[is_free] = np.linalg.solve(hessian[is_free[kept]][:, is_free[kept]], -gradient[is_free])
        return step


def solve_by_conjugate_gradients(times: Callable[[Array], Array], target: Array) -> Array:
    """Return the x for which times(x) is the target, to three digits."""
    x, residual, direction = np.zeros(len(target)), target, target
    for _ in range(len(target)):
        size = residual @ residual
        if size <= 1e-6 * (target @ target):
            break
        image = times(direction)
        length = size / (direction @ image)
        x, residual = x + length * direction, residual - length * image
        direction = residual + (residual @ residual) / size * direction
    return x


def thin_blocks(blocks: list[Votes], stride: int) -> list[Votes]:
    """Return one block in `stride`, with the weight of them all."""
    if stride == 1:
        return blocks
    weights = np.array([votes.weights.sum() for votes in blocks])
    factor = weights.sum() / weights[::stride].sum()
    return [votes._replace(weights=votes.weights * factor) for votes in blocks[::stride]]
