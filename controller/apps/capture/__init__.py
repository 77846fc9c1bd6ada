"""Captures: a port's packets, and what its filters drop, for as long as a client listens."""
