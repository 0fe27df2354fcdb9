"""This package learns from held-out rows: GaussianNBCV's smoothing, and WeightedNB's weights.

smoothing.py has the first and weights.py the second. The other modules are their steps.
"""
