"""What can go wrong with the database."""


class StoreUnavailable(Exception):
    """The database is down, too slow or unusable."""


class DatabaseIsCopy(StoreUnavailable):
    """No controller may lead on it until the operator says so."""


class ConstraintViolated(Exception):
    """The database refused a duplicate or a dangling reference. Nothing was written."""
