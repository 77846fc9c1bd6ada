"""Add speakers and peers."""

import sqlalchemy as sa

from controller.store.migrations.first import create_resources, create_table

revision = "0001"
down_revision = None


def upgrade() -> None:
    create_resources(
        "bgp_peers",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("peer_ip", sa.Text(), nullable=False),
        sa.Column("remote_as", sa.BigInteger(), nullable=False),
        sa.Column("auth_type", sa.Text(), nullable=False),
        sa.Column("password", sa.Text(), nullable=True),
    )
    create_resources(
        "bgp_speakers",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("local_as", sa.BigInteger(), nullable=False),
        sa.Column("ip_version", sa.BigInteger(), nullable=False),
        sa.Column("advertise_floating_ip_host_routes", sa.Boolean(), nullable=False),
        sa.Column("advertise_tenant_networks", sa.Boolean(), nullable=False),
        sa.Column("peers", sa.JSON(), nullable=False),
        sa.Column("networks", sa.JSON(), nullable=False),
    )
    create_table(
        "bgp_speakers_networks",
        sa.Column(
            "owner_id", sa.Text(), sa.ForeignKey("bgp_speakers.id", ondelete="CASCADE"), nullable=False
        ),
        sa.Column("value", sa.Text(), sa.ForeignKey("networks.id"), nullable=False),
        indexes=["owner_id", "value"],
    )
    create_table(
        "bgp_speakers_peers",
        sa.Column(
            "owner_id", sa.Text(), sa.ForeignKey("bgp_speakers.id", ondelete="CASCADE"), nullable=False
        ),
        sa.Column("value", sa.Text(), sa.ForeignKey("bgp_peers.id"), nullable=False),
        indexes=["owner_id", "value"],
    )
