"""OpenFlow 1.5, encoded by os-ken and carried by asyncio."""
