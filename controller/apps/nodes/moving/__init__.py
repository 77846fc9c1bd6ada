"""`baryon node move`, which runs on the node. Each run reads what is left to do from the host itself."""
