"""Explains what the switches hold, and what they would do with a packet."""
