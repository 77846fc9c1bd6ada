"""The table of entries. They are no records: the journal and the engine never see them."""

import sqlalchemy as sa

from controller.store.tables import metadata

ENTRIES = sa.Table(
    "flow_log_entries",
    metadata,
    sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("project_id", sa.Text, nullable=False),
    # Empty in an entry that counts what was left out.
    sa.Column("port_id", sa.Text, nullable=False),
    sa.Column("event", sa.Text, nullable=False),
    # JSON, as the API shows it.
    sa.Column("entry", sa.Text, nullable=False),
    sa.Index(None, "project_id", "id"),
    sa.Index(None, "port_id", "id"),
)
