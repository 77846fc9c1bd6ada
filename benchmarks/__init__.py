"""Measurements of a real controller and sandbox switches. Run: python -m benchmarks"""
