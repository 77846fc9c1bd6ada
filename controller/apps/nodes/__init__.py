"""The hosts, as admins manage them."""
