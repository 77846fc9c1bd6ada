"""What the switches and the shims do for VPNs."""
