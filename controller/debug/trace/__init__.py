"""Follows an imagined packet through the flows that the switches really hold."""
