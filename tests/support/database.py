"""Reaching a lab's database behind its controller's back."""

import sqlite3
from contextlib import closing, contextmanager

from controller.store.store import Store


def delete_while_down(cloud, model, *resources):
    """What a second controller would do while this one is dead."""
    store = Store(cloud.lab.controllers["controller1"].database_url)
    with closing(store), store.writing() as transaction:
        transaction.delete(model, [resource.id for resource in resources])


@contextmanager
def locked(cloud):
    """Keep every other connection from reading or writing."""
    with closing(sqlite3.connect(cloud.lab.controllers["controller1"].database)) as connection:
        connection.execute("PRAGMA locking_mode = EXCLUSIVE")
        connection.execute("BEGIN EXCLUSIVE")
        yield
