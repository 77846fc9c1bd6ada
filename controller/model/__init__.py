"""Resources and records as typed, immutable values."""
