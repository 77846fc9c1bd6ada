"""The same workload on OVN, for comparison."""
