"""Terms: each class's log-likelihood of some columns, as plain data.

A fitted model's scores are its log priors plus a weighted sum of terms. A term has one of five forms (normal, lookup,
linear, quadratic or mixture), and each form has a module here that hands it to the compiled code in src/score.
"""
