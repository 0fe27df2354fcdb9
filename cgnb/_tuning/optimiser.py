"""A weight for each voter and a bias for each class, by penalised log-loss on held-out votes."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._data.checks import Array

# The penalties are normal priors, in the summed log-loss's own units. So they guide a few rows, and yield to many.
TIE = 4.0  # a useful voter's weight lies about 1/2 from a common level, which is free: near 1 if they are independent
RIDGE = 0.1  # weights stay below about 3, even if the classes can be separated
BIAS_RIDGE = 1.0  # the biases are about 1
# To count as useful a voter must beat chance by a bar, in standard errors: a share of the best voter's margin, since
# doubt is cheap beside strong evidence and dear when all is weak. Chance often passes 1.5, and never 4.
BAR_SHARE, LOWEST_BAR, HIGHEST_BAR = 0.2, 1.5, 4.0
ENOUGH = 1e-4  # a Newton step that promises less than this is the last
MOST_STEPS = 50  # about six are taken
DENSE_VOTERS = 1000  # with more, the Hessian is never formed


class Votes(NamedTuple):
    """Of some held-out rows: few enough that the work on them stays in cache."""

    values: Array  # voters x classes x rows
    log_priors: Array
    truth: Array  # each row's class
    weights: Array

    def scores(self, point: Array) -> Array:
        """Classes x rows, without the priors. A point is the weights followed by the biases."""
        n_voters, *shape = self.values.shape
        return (point[:n_voters] @ self.values.reshape(n_voters, -1)).reshape(shape) + point[n_voters:, None]

    def pull(self, slopes: Array) -> Array:
        """The transpose of `scores`: from slopes in the scores to slopes in the point."""
        return np.concatenate([self.values.reshape(len(self.values), -1) @ slopes.ravel(), slopes.sum(axis=1)])

    def posterior(self, point: Array) -> tuple[float, Array]:
        """The summed log-loss, and the probabilities."""
        scores = self.scores(point) + self.log_priors[:, None]
        scores -= scores.max(axis=0)
        odds = np.exp(scores)
        totals = odds.sum(axis=0)
        return float(self.weights @ (np.log(totals) - scores[self.truth, np.arange(len(totals))])), odds / totals

    def gradient(self, proba: Array) -> Array:
        errors = proba * self.weights
        errors[self.truth, np.arange(len(self.truth))] -= self.weights
        return self.pull(errors)

    def hessian(self, proba: Array) -> Array:
        """The covariance of the votes and of the classes' indicators, under the probabilities."""
        n_voters, mass = len(self.values), proba * self.weights
        roots, centred = np.sqrt(mass), self.spread(proba)
        hessian = np.empty((n_voters + len(proba),) * 2)
        hessian[:n_voters, :n_voters] = centred.reshape(n_voters, -1) @ centred.reshape(n_voters, -1).T
        hessian[:n_voters, n_voters:] = np.einsum("vkn,kn->vk", centred, roots)
        hessian[n_voters:, :n_voters] = hessian[:n_voters, n_voters:].T
        hessian[n_voters:, n_voters:] = np.diag(mass.sum(axis=1)) - mass @ proba.T
        return hessian

    def spread(self, proba: Array) -> Array:
        """The votes less their means under the probabilities, scaled so that their squares sum to the variances."""
        centred = self.values - np.einsum("vkn,kn->vn", self.values, proba)[:, None]
        centred *= np.sqrt(proba * self.weights)
        return centred

    def hessian_times(self, proba: Array, direction: Array) -> Array:
        scores = self.scores(direction)
        return self.pull(proba * self.weights * (scores - (proba * scores).sum(axis=0)))


class Penalty(NamedTuple):
    """Half of sum(stiffness * point^2) - (level . point)^2: the weights may move together along `level`."""

    stiffness: Array
    level: Array

    def times(self, point: Array) -> Array:
        return self.stiffness * point - self.level * (self.level @ point)


def margins(blocks: list[Votes]) -> Array:
    """By how many standard errors each voter alone, at a small weight, improves on the priors."""
    n_voters, n_classes, _ = blocks[0].values.shape
    gains, variances = np.zeros(n_voters), np.zeros(n_voters)
    for votes in blocks:
        _, proba = votes.posterior(np.zeros(n_voters + n_classes))
        spread = votes.spread(proba)
        gains -= votes.gradient(proba)[:n_voters]
        variances += np.einsum("vkn,vkn->v", spread, spread)
    return np.divide(gains, np.sqrt(variances), out=np.zeros(n_voters), where=variances > 0)


def conjugate_gradients(times: Callable[[Array], Array], target: Array) -> Array:
    """The x for which times(x) is the target, to three digits."""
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


class Problem(NamedTuple):
    blocks: list[Votes]
    penalty: Penalty
    least: Array  # 0 for a weight, and minus infinity for a bias

    def evaluate(self, point: Array) -> tuple[float, list[Array]]:
        losses, probas = zip(*(votes.posterior(point) for votes in self.blocks), strict=True)
        return sum(losses) + float(point @ self.penalty.times(point)) / 2, list(probas)

    def newton_step(self, point: Array, probas: list[Array]) -> tuple[Array, float]:
        """The step, which leaves alone the weights that are held at 0, and the fall in the loss that it promises."""
        pairs = list(zip(self.blocks, probas, strict=True))
        gradient = sum((votes.gradient(proba) for votes, proba in pairs), self.penalty.times(point))
        free = (point > self.least) | (gradient < 0)

        def hessian_times(direction: Array) -> Array:
            images = (votes.hessian_times(proba, direction) for votes, proba in pairs)
            return free * sum(images, self.penalty.times(direction))

        if len(point) > DENSE_VOTERS:
            step = conjugate_gradients(hessian_times, -gradient * free)
        else:
            stiffness, level = self.penalty
            hessian = sum((votes.hessian(proba) for votes, proba in pairs), np.diag(stiffness) - np.outer(level, level))
            step = np.zeros(len(point))
            step[free] = np.linalg.solve(hessian[free][:, free], -gradient[free])
        return step, -float(gradient @ step) / 2

    def minimise(self, point: Array) -> Array:
        """Newton's method, with each step cut back to the bounds, and halved until it lowers the loss."""
        loss, probas = self.evaluate(point)
        for _ in range(MOST_STEPS):
            step, promise = self.newton_step(point, probas)
            if promise < ENOUGH:
                return np.maximum(point + step, self.least)
            for length in 0.5 ** np.arange(30):
                trial = np.maximum(point + length * step, self.least)
                trial_loss, probas = self.evaluate(trial)
                if trial_loss < loss:
                    break
            else:  # rounding hides what is left to gain
                break
            point, loss = trial, trial_loss
        return point


def learn_weights(blocks: list[Votes]) -> tuple[Array, Array]:
    """The voters' weights, which are not negative, and the classes' biases."""
    n_voters, n_classes, _ = blocks[0].values.shape
    margin, zeros = margins(blocks), np.zeros(n_classes)
    bar = np.clip(BAR_SHARE * margin.max(), LOWEST_BAR, HIGHEST_BAR)
    useful = 1 - (bar / np.maximum(margin, bar)) ** 2
    ties = TIE * useful + 2 * bar**2 * (1 - useful)  # for a useless voter, a weight of 1 costs bar^2
    level = np.concatenate([ties * useful / np.sqrt(ties @ useful**2 or 1), zeros])
    stiffness = np.concatenate([ties + RIDGE, zeros + BIAS_RIDGE])
    problem = Problem(blocks, Penalty(stiffness, level), np.repeat([0, -np.inf], [n_voters, n_classes]))
    # A timid start keeps the probabilities off 0 and 1, where the loss has no curvature to steer by.
    point = problem.minimise(np.concatenate([useful / np.sqrt(useful.sum() + 1), zeros]))
    return point[:n_voters], point[n_voters:]
