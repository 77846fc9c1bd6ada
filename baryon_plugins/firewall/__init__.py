"""Firewalls as a service, version 2."""
