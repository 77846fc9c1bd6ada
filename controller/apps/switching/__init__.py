"""Frames between the ports of a network."""
