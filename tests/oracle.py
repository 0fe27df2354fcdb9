"""Gaussian naive Bayes twice more, sharing nothing with cgnb: in exact arithmetic, and in plain NumPy."""

from decimal import Decimal, localcontext
from fractions import Fraction

import numpy as np


def exact_moments(values, weights):
    """(weight, mean, sum of squared deviations) of the values that are not NaN."""
    pairs = [(Fraction(float(v)), Fraction(float(w))) for v, w in zip(values, weights, strict=True) if v == v]
    total = sum(w for _, w in pairs)
    if not total:
        return Fraction(0), Fraction(0), Fraction(0)
    mean = sum(v * w for v, w in pairs) / total
    return total, mean, sum(w * (v - mean) ** 2 for v, w in pairs)


def exact_fit(X, y, weights=None, var_smoothing=1e-9, smoothing="max", pooling=0.0, ddof=0):
    """Means, variances and priors, each rounded once."""
    X, y = np.asarray(X, float), np.asarray(y)
    weights = np.ones(len(y)) if weights is None else np.asarray(weights, float)
    members = [y == label for label in np.unique(y)]
    overall = [exact_moments(column, weights) for column in X.T]
    spreads = [m2 / total for total, _, m2 in overall]
    means, variances = np.zeros((2, len(members), X.shape[1]))
    for j, amount in enumerate(np.broadcast_to(var_smoothing, X.shape[1])):
        cells = [exact_moments(X[rows, j], weights[rows]) for rows in members]
        divisors = [max(total - ddof, total / 2 if m2 else 0) for total, _, m2 in cells]
        freedom = sum(divisors)
        pooled = sum(m2 for _, _, m2 in cells) / freedom if freedom else 0
        epsilon = Fraction(float(amount)) * {"max": max(spreads), "feature": spreads[j]}.get(smoothing, 1)
        for k, (total, mean, m2) in enumerate(cells):
            own = m2 / divisors[k] if m2 else 0
            if not total:
                mean, own = overall[j][1], spreads[j]
            own = (1 - Fraction(pooling)) * own + Fraction(pooling) * pooled
            means[k, j], variances[k, j] = mean, max(own, epsilon) if smoothing == "floor" else own + epsilon
    return means, variances, np.array([weights[rows].sum() for rows in members]) / weights.sum()


def exact_proba(means, variances, priors, X):
    """Posteriors of these parameters. The squared terms are exact, however large."""
    out = []
    with localcontext(prec=50) as context:
        logs = [[Decimal(float(v)).ln() / 2 for v in row] for row in variances]
        for x in np.asarray(X, float):
            seen = np.flatnonzero(x == x)
            squares = [
                sum((Fraction(x[j]) - Fraction(m[j])) ** 2 / (2 * Fraction(v[j])) for j in seen) + Fraction(0)
                for m, v in zip(np.asarray(means, float), np.asarray(variances, float), strict=True)
            ]
            excess = [min(square - min(squares), Fraction(10**6)) for square in squares]
            terms = [
                Decimal(float(prior)) * (-context.divide(e.numerator, e.denominator) - sum(log[j] for j in seen)).exp()
                for prior, e, log in zip(priors, excess, logs, strict=True)
            ]
            out.append([float(term / sum(terms)) for term in terms])
    return np.array(out)


def twin_fit(X, y, weights=None):
    """Unsmoothed means and variances, in two passes. NaN is left out."""
    X = np.asarray(X, float)
    weights = (np.ones(len(y)) if weights is None else weights)[:, None] * (X == X)
    X = np.nan_to_num(X)
    means, variances = [], []
    for label in np.unique(y):
        means.append(np.average(X[y == label], 0, weights[y == label]))
        variances.append(np.average((X[y == label] - means[-1]) ** 2, 0, weights[y == label]))
    return np.array(means), np.array(variances)


def twin_joint(means, variances, priors, X):
    X = np.asarray(X, float)
    terms = [(X - m) ** 2 / v + np.log(2 * np.pi * v) for m, v in zip(means, variances, strict=True)]
    return np.log(priors) - np.nansum(terms, axis=2).T / 2


def log_softmax(scores):
    scores = scores - scores.max(axis=1, keepdims=True)
    return scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))


def softmax(scores):
    return np.exp(log_softmax(scores))
