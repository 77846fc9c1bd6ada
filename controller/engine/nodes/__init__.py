"""Keeps each node equal to what is planned for it."""
