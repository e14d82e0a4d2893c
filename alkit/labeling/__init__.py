"""Projects: the loop with a person as its oracle."""
