"""BGP: announces floating IPs and routable tenant prefixes."""
