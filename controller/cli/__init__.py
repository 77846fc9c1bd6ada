"""The baryon command."""
