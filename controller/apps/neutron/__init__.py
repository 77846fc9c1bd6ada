"""Following a stock Neutron, whose driver writes the resources. The setting `follow_neutron` turns it on."""
