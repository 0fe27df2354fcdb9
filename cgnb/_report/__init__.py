"""The report, which says whether a model can be trusted on some rows.

`making` has the outline. Only `source` knows the model, and it describes each column in the forms of `training`.
`columns` and `scores` count the new rows, `changes`, `leaks` and `findings` judge the counts, and `result` and `page`
show the outcome.
"""
