"""GaussianNB's default variances in plain NumPy, written from the section "Guards" of docs/method.md."""

import numpy as np


def ramp(x, low, high):
    return np.clip((x - low) / (high - low), 0, 1)


def log_ramp(x, low, high):
    return ramp(np.log(np.maximum(x, low)), np.log(low), np.log(high))


def raised(variance, target, share):
    return np.maximum(variance, variance ** (1 - share) * target**share)


def guarded_variances(X, y):
    """Return the classes x columns variances for unweighted rows without missing values."""
    variances, varies = np.zeros((y.max() + 1, X.shape[1])), np.ptp(X, axis=0) > 0
    X = X[:, varies]
    groups = [X[y == k] for k in range(len(variances))]
    n = np.array([[len(rows)] for rows in groups], float)
    v = np.array([(rows - rows[0]).var(axis=0) for rows in groups])
    f, overall, is_flag = n - 1, X.var(axis=0), np.isin(X, [0, 1]).all(axis=0)

    pooled = (f * v).sum(axis=0) / max(f.sum(), 1)
    if f.sum():
        pooled = np.maximum(pooled, overall * (1 - f.sum() / len(n)) * min(f.sum(), 1 / (2 * f.sum() ** 2)))
    others = np.array([np.delete(f * v, k, 0).sum(axis=0) / max(f.sum() - f[k, 0], 1) for k in range(len(n))])
    offset = np.array([X[y != k].mean(axis=0) - rows.mean(axis=0) for k, rows in enumerate(groups)])
    divisor = np.where(others > 0, others, np.inf)
    distance = offset**2 / divisor
    chi_square, expected = distance * (len(X) - n), f * (1 - n / len(X)) * distance / (1 + distance)
    nearness = (others > 0) * np.minimum(1.02 / (1 + distance) ** 2, 1)

    constant = (others > 0) * (1 - log_ramp(v / divisor, 0.01, 0.1)) * (1 - log_ramp(expected * v / divisor, 0.1, 2))
    means = np.array([rows.mean(axis=0) for rows in groups])
    narrow = log_ramp(v / divisor, 1e-16, 1e-12) * (1 - log_ramp(expected * v / divisor, 0.001, 0.03))
    narrow *= ramp(means**2 / (v + 1e-200), 1, 3) * ramp(np.abs(X.mean(axis=0)) / (np.abs(offset) + 1e-200), 0.5, 1)
    narrow *= ramp(n, 5, 10)
    doubtful = constant * (1 - ramp(distance, 30, 100))
    stuck = doubtful * (1 - narrow)
    one_sided = np.maximum(is_flag, ramp(chi_square, 0.25, 0.45))
    distinct = ramp(distance, 0.1, 0.3) * ramp(expected, 5, 10)
    looks_sparse = nearness * (one_sided * (is_flag | (offset > 0)) - 2 * (1 - one_sided))
    sparsity = ramp(((stuck * looks_sparse).sum(axis=0) / np.maximum(stuck.sum(axis=0), 1)).sum(), 1.5, 3.5)

    def separation(added):
        return 1 - (n / len(X) * np.sqrt(v + added)).sum(axis=0) ** 2 / (overall + added)

    of_others = separation(0) @ (1 - doubtful.max(axis=0))
    strong = ramp(of_others, 0.3, 0.5)
    outvoting = ramp(of_others / max((stuck * distinct).sum(), 1), 1.5, 3)
    doubt = np.maximum(sparsity, 1 - ramp(n / len(X), 0.1, 0.2))
    shared = np.maximum(ramp(chi_square, 4, 6), doubt * one_sided * (offset > 0))
    shared = np.maximum(shared, ramp(chi_square, 0.98, 0.995) - ramp(chi_square, 1.015, 1.04))
    at_zero = 1 - ramp(np.abs(X.mean(axis=0)) / (np.abs(offset) + 1e-200), 1, 2)
    shared = np.maximum(shared, strong * (offset > 0) * ramp(chi_square, 0.98, 0.995) * at_zero)
    shared = np.maximum(shared, np.maximum(is_flag, 1 - ramp(n, 5, 10)))

    errors = (n * np.abs(v - (means - means.min(axis=0)) * (means.max(axis=0) - means))).sum(axis=0)
    two_valued = v.any(axis=0) * (1 - ramp(errors / ((n * v).sum(axis=0) + 1e-200), 0.1, 0.3))
    nearness = np.maximum(nearness, np.maximum(is_flag, two_valued))

    usual = 1e-9 * overall.max()
    loss = (separation(0) - separation(usual)) * (usual > np.maximum(0.01 * v.min(axis=0), 1e-5 * overall))
    swamping = max(ramp(loss.max(), 0.2, 0.3), ramp(loss.sum() / separation(0).sum(), 0.12, 0.2))

    floor = np.maximum(v, pooled / np.maximum(2 * f**2, 1))
    borrowed = others * np.maximum(50 / (50 + expected), 1 / 3)
    floor = raised(
        floor, nearness * borrowed, constant * (1 - narrow * (1 - strong)) * shared * (1 - outvoting * distinct)
    )
    real = (others > 0) * (1 - log_ramp(v / divisor, 0.01, 0.03)) * (1 - constant)
    floor = raised(
        floor, nearness * np.maximum(pooled, borrowed), np.maximum(sparsity, swamping * is_flag) * (1 - real)
    )
    variances += usual * (swamping == 0)
    variances[:, varies] = floor + usual ** (1 - swamping) * (1e-9 * overall) ** swamping
    return variances
