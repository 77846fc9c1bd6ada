"""The vocabulary of flows: tables, fields, actions, drop reasons, and how apps are written."""
