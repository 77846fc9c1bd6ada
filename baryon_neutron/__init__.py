"""Baryon's ML2 mechanism driver and L3 plugin. It is installed beside Neutron."""
