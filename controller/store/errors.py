"""What can go wrong with the database."""


class StoreUnavailable(Exception):
    """The database is down, too slow or unusable."""


class DatabaseIsCopy(StoreUnavailable):
    """No controller may lead on it until the operator says so."""


class ConstraintViolated(Exception):
    """The database refused a duplicate or a dangling reference. Nothing was written."""


class GaveWay(StoreUnavailable):
    """A long transaction was undone, because an urgent one waits. It may start again at once."""


class OutOfScope(Exception):
    """A transaction that runs beside others needs more than its networks. It may start again, alone."""


class WriteConflict(Exception):
    """What a staged transaction read has changed. Nothing was written."""
