"""The firewall's flows."""
