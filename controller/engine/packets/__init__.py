"""What routers cannot do in flows: ICMP errors, finding neighbours, announcements, IPv6 discovery."""
