"""This package has the estimators: their parameters, their public methods, and scikit-learn's protocol.

An estimator holds its parameters and one model, which training replaces whole. Each base class adds one job to the one
before: protocol.py has the parameters, saving.py the model, base.py prediction, and streaming.py `fit` and the other
ways to train.
"""
