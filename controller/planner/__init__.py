"""What every node should hold, worked out from records. No asyncio and no I/O."""
