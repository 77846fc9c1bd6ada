"""Keeps ports from sending to listed prefixes."""
