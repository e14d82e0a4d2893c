"""The active-learning loop: controller, pool, oracle and run folder."""
