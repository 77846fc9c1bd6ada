"""Routers as flows: forwarding, NAT, and what a router says for itself."""
