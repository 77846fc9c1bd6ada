"""Flavors and service profiles, which choose where a router routes."""
