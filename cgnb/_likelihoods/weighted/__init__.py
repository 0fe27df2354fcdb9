"""WeightedNB's model: a mixed model whose votes are weighted by how they fare on held-out rows."""
