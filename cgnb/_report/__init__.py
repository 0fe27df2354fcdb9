"""Whether a model can be trusted on some rows. `making` has the outline, and only `source` knows the model."""
