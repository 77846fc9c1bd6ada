"""Each node's Open vSwitch database: its bridges, tunnels and plugged interfaces."""
