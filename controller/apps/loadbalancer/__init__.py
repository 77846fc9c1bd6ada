"""Octavia's load balancers."""
