"""Tells Nova what happens to its instances' ports."""
