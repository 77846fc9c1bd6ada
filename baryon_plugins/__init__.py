"""The plugins that come with Baryon. They use the same seam as any other."""
