"""The pools from which subnets are cut."""
