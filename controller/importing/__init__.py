"""Recreates what another cloud's Networking API has shown, under the same ids."""
