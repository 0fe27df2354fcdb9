"""A weight for each voter and a bias for each class, by penalised log-loss on held-out votes."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._data.checks import Array
from .._model.calibration import Experience
from .votes import Votes

# The penalties are normal priors, in the summed log-loss's own units. So they guide a few rows, and yield to many.
TIE = 4.0  # a useful voter's weight lies about 1/2 from a common level, which is free: near 1 if they are independent
RIDGE = 0.1  # a useful voter's weight stays within about 3 of 1, even if the classes can be separated
BIAS_RIDGE = 1.0  # the biases are about 1
# To count as useful a voter must beat chance by a bar, in standard errors: a share of the best voter's margin, since
# doubt is cheap beside strong evidence and dear when all is weak. Chance often passes 1.5, and never 4.
BAR_SHARE, LOWEST_BAR, HIGHEST_BAR = 0.2, 1.5, 4.0
# A Newton step that promises less than this is the last. Chance puts 0.5 into each parameter, however many the rows.
ENOUGH = 1e-2
ROWS_FOR_EACH = 32  # parameter, which give the curvature to about a third. That is near enough to steer by
MOST_STEPS = 50  # about six are taken
DENSE_SIZE = 512  # weights and biases. With more, the Hessian is never formed


def usefulness(experience: Experience) -> tuple[Array, float]:
    """Of each voter, from 0 to 1, and the bar. A margin is by how many standard errors one improves on the priors."""
    gains, variances = experience.gains, experience.variances
    margins = np.divide(gains, np.sqrt(variances), out=np.zeros(len(gains)), where=variances > 0)
    bar = float(np.clip(BAR_SHARE * margins.max(), LOWEST_BAR, HIGHEST_BAR))
    return 1 - (bar / np.maximum(margins, bar)) ** 2, bar


class Penalty(NamedTuple):
    """Half of sum(stiffness * point^2) - (level . point)^2, less pull . point. The weights may move along `level`."""

    stiffness: Array
    level: Array
    pull: Array

    @classmethod
    def of(cls, experience: Experience) -> Penalty:
        (useful, bar), zeros = usefulness(experience), np.zeros(len(experience.recent))
        ties = TIE * useful + 2 * bar**2 * (1 - useful)  # for a useless voter, a weight of 1 costs bar^2
        level = np.concatenate([ties * useful / np.sqrt(ties @ useful**2 or 1), zeros])
        return cls(np.concatenate([ties + RIDGE, zeros + BIAS_RIDGE]), level, np.concatenate([RIDGE * useful, zeros]))

    def times(self, point: Array) -> Array:
        return self.stiffness * point - self.level * (self.level @ point)


def with_gains(experience: Experience, blocks: list[Votes]) -> Experience:
    """Having seen what each voter alone, at a small weight, adds to the priors of these rows."""
    gains, variances = experience.gains.copy(), experience.variances.copy()
    for votes in blocks:
        gain, variance = votes.gains()
        gains += gain
        variances += variance
    return experience._replace(gains=gains, variances=variances)


def curved(curvature: Array, direction: Array) -> Array:
    """A matrix, or its diagonal, times a vector."""
    return curvature @ direction if curvature.ndim == 2 else curvature * direction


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


def thinned(blocks: list[Votes], stride: int) -> list[Votes]:
    """One in `stride`, with the weight of them all."""
    if stride == 1:
        return blocks
    weights = np.array([votes.weights.sum() for votes in blocks])
    factor = weights.sum() / weights[::stride].sum()
    return [votes._replace(weights=votes.weights * factor) for votes in blocks[::stride]]


class Problem(NamedTuple):
    """The loss of some held-out rows, plus that of the earlier ones, plus the penalty."""

    blocks: list[Votes]
    past: Experience
    penalty: Penalty
    least: Array  # 0 for a weight, and minus infinity for a bias

    def evaluate(self, point: Array) -> tuple[float, list[Array]]:
        """The loss, and each block's probabilities."""
        posteriors, move = [votes.posterior(point) for votes in self.blocks], point - self.past.point
        earlier = move @ (self.past.gradient + curved(self.past.curvature, move) / 2)
        penalty = point @ (self.penalty.times(point) / 2 - self.penalty.pull)
        return sum(loss for loss, _ in posteriors) + float(earlier + penalty), [proba for _, proba in posteriors]

    def newton_step(self, point: Array, probas: list[Array], stride: int) -> tuple[Experience, float]:
        """The experience at the step's end, and the fall in the loss that it promises. Weights held at 0 stay there.

        One block in `stride` gives the curvature.
        """
        pairs, past, (stiffness, level, pull) = list(zip(self.blocks, probas, strict=True)), self.past, self.penalty
        slope = past.gradient + curved(past.curvature, point - past.point)
        slope = sum((votes.gradient(proba) for votes, proba in pairs), slope)
        gradient = slope + self.penalty.times(point) - pull
        pairs = list(zip(thinned(self.blocks, stride), probas[::stride], strict=True))
        free, step = (point > self.least) | (gradient < 0), np.zeros(len(point))
        if len(point) <= DENSE_SIZE:
            curvature = past.curvature if past.curvature.ndim == 2 else np.diag(past.curvature)
            curvature = sum((votes.hessian(proba) for votes, proba in pairs), curvature)
            hessian = curvature + np.diag(stiffness) - np.outer(level, level)
            step[free] = np.linalg.solve(hessian[free][:, free], -gradient[free])
            slope = slope + curvature @ (np.maximum(point + step, self.least) - point)
        else:

            def times(direction: Array) -> Array:
                images = (votes.hessian_times(proba, direction) for votes, proba in pairs)
                return sum(images, curved(past.curvature, direction))

            step = conjugate_gradients(lambda each: free * (times(each) + self.penalty.times(each)), -gradient * free)
            curvature = past.curvature if past.curvature.ndim == 1 else np.diag(past.curvature)
            curvature = sum((votes.diagonal(proba) for votes, proba in pairs), curvature)
            # Voters that agree curve the loss far more together than apart, and the weights move most together.
            curvature = curvature * max(1, point @ times(point) / (curvature @ point**2 or 1))
            slope = slope + times(step)
        return past._replace(point=point + step, gradient=slope, curvature=curvature), -float(gradient @ step) / 2

    def minimise(self, point: Array, stride: int = 1) -> Experience:
        """Newton's method, with each step cut back to the bounds, and halved until it lowers the loss."""
        loss, probas = self.evaluate(point)
        for _ in range(MOST_STEPS):
            stepped, promise = self.newton_step(point, probas, stride)
            if promise < ENOUGH:
                return stepped._replace(point=np.maximum(stepped.point, self.least))
            for length in 0.5 ** np.arange(30):
                trial = np.maximum(point + length * (stepped.point - point), self.least)
                trial_loss, probas = self.evaluate(trial)
                if trial_loss < loss:
                    break
                stride = 1  # those blocks may have missed a vote that few rows cast
            else:  # rounding hides what is left to gain
                break
            point, loss = trial, trial_loss
        return stepped._replace(point=point)


def minimised(experience: Experience, blocks: list[Votes]) -> Experience:
    """With the loss of these rows too, at its least point. The weights are not negative."""
    n_voters, n_classes = len(experience.gains), len(experience.recent)
    problem = Problem(blocks, experience, Penalty.of(experience), np.repeat([0, -np.inf], [n_voters, n_classes]))
    n_rows = sum(len(votes.truth) for votes in blocks)
    stride = max(min(n_rows // (ROWS_FOR_EACH * len(experience.point)), len(blocks) // 3), 1)
    if experience.curvature.any():
        return problem.minimise(experience.point, stride)
    # A timid start keeps the probabilities off 0 and 1, where the loss has no curvature to steer by.
    useful = problem.penalty.pull / RIDGE
    start = useful / np.sqrt(useful.sum() + 1)
    if stride > 1:
        start = problem._replace(blocks=thinned(blocks, stride)).minimise(start).point
    return problem.minimise(start, stride)
