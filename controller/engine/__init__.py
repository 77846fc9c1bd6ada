"""From the journal and the nodes' reports to flows on the switches."""
