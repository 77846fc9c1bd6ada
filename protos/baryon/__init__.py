"""Baryon's gRPC protocols."""
