"""The fitted model that every estimator holds, and the functions that train, merge, score and save it.

Start with model.py. `measuring` makes the model of one batch, `learning` merges models, `scoring` predicts, and
`stored` saves. `choosing` and `converting` decide the kinds of a raw table's columns. `draft` learns one row at a time.
"""
