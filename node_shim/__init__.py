"""The shim: makes namespaces on a node, and runs daemons in them."""
