"""From policies to flows and meters."""
