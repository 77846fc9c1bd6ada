"""The database: tables that follow from the declarations, transactions and the change journal."""
