"""Training and running networks, on one device or many."""
