"""What held-out rows teach: the smoothing of GaussianNBCV, and the weights of WeightedNB."""
