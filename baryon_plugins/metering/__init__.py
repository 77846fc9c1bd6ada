"""Metering: counts a router's external traffic."""
