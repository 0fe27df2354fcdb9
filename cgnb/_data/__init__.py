"""From the containers that people hold to checked tables, labels and weights."""
