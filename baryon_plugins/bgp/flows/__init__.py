"""What to announce, and the flows that make it true."""
