"""The protocol that shims speak."""
