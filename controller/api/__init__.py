"""Thin translators between a transport and the services."""
