"""Trunks: several ports on one interface of an instance, each under its VLAN tag."""
