"""IPv6 prefix delegation: the leader is a DHCPv6 client at each router's gateway."""
