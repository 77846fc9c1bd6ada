"""Pure functions from the cloud's state to flows and placements."""
