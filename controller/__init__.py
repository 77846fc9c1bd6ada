"""Baryon: an SDN controller that serves Neutron's API on stock Open vSwitch."""
