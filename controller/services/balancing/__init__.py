"""Octavia's API."""
