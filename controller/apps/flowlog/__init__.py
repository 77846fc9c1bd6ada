"""Flow logs: the connections that security groups and firewalls accept and drop."""
