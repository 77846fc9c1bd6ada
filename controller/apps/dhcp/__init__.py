"""What a network serves to its instances as they boot."""
