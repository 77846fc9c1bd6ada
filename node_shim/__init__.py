"""The shim: makes namespaces on a node, and runs dnsmasq and haproxy in them."""
