"""Hands out addresses, prefixes, MACs and segment ids, without ever enumerating a range."""
