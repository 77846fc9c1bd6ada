"""Port security and security groups."""
