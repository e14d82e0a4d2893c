"""Reading, splitting, storing and augmenting images."""
