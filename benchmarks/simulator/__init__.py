"""Thousands of simulated switches in one process. They hold flows, and forward nothing."""
