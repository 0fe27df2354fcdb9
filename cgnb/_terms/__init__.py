"""The forms of term. A fitted model is log priors plus a weighted sum of terms, and every use of it is written here."""
