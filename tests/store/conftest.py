from tests.store.databases import database_url, open_store, postgresql, store

__all__ = ["database_url", "open_store", "postgresql", "store"]
