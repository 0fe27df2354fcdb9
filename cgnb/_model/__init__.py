"""The one model, and all that is done with it: learning, scoring and saving."""
