"""VPN as a service: IPsec tunnels between a router's subnets and other sites."""
