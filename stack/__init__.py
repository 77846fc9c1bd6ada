"""A real OpenStack around Baryon, sealed in namespaces. `./run openstack` starts it."""
