"""Tells the database that manages the nodes from its copies, however they were made."""

import hashlib
import time
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa

from controller.store.errors import DatabaseIsCopy, StoreUnavailable
from controller.store.tables import cloud

# The home of a backup, and of what is restored from one.
NOWHERE = ""
# A replica has the same, so a failover needs no operator.
_PLACE = sa.text(
    "SELECT concat_ws('/', system_identifier, oid, current_schema()) "
    "FROM pg_control_system(), pg_database WHERE datname = current_database()"
)


@dataclass(frozen=True, slots=True)
class Identity:
    cloud_id: str = ""
    epoch: int = 0
    # A digest of where this database is.
    place: str = ""
    # The `place` of the one that manages the nodes. None until a controller has led.
    home: str | None = None

    @property
    def is_copy(self) -> bool:
        return self.home not in (None, self.place)


def place_of(connection: sa.Connection) -> str:
    if connection.dialect.name == "sqlite":
        file = Path(connection.engine.url.database or "").resolve()
        try:
            place = f"{file.as_uri()}#{file.stat().st_ino}"
        except OSError as error:
            raise StoreUnavailable(f"the database's file {file} is gone: {error.strerror}") from None
    else:
        place = connection.execute(_PLACE).scalar_one()
    return hashlib.blake2b(place.encode(), digest_size=8).hexdigest()


def identify(connection: sa.Connection) -> Identity:
    """Of any version of the schema."""
    row = connection.exec_driver_sql("SELECT * FROM cloud").mappings().first()
    if row is None:
        return Identity()
    return Identity(row["id"], row.get("epoch", 0), place_of(connection), row.get("home"))


def require_home(connection: sa.Connection, name: str) -> Identity:
    if (identity := identify(connection)).is_copy:
        raise DatabaseIsCopy(
            f"the database {name} is a copy, so its controllers leave the nodes alone. If it is to replace "
            "the original, stop the original's controllers and run: baryon db take-over"
        )
    if identity.home is None:
        connection.execute(sa.update(cloud).values(home=identity.place))
        return identify(connection)
    return identity


def move_home(connection: sa.Connection) -> None:
    """The epoch is a time, so that of two copies the one that was told last has the nodes."""
    epoch = max(identify(connection).epoch + 1, int(time.time() * 1000))
    connection.execute(sa.update(cloud).values(home=place_of(connection), epoch=epoch))
