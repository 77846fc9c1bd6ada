"""Baryon follows one database of Neutron's. A resync with any other would delete the whole cloud."""

from controller.apps.neutron.model import DATABASE, NeutronRecord
from controller.model.errors import Conflict
from controller.model.network import Network
from controller.store.transaction import Transaction


def check_origin(tx: Transaction, database: str) -> None:
    """The first that pushes is the one."""
    if followed := tx.get(NeutronRecord, DATABASE):
        if followed.digest != database:
            raise Conflict(
                "AnotherNeutron",
                "Baryon follows another database than this Neutron's, and takes nothing from it. Check "
                "[database] connection and [baryon] urls. To follow this one, and lose what it lacks: "
                "DELETE /baryon/v1/neutron/revisions",
            )
        return
    networks = {each.id for each in tx.find(Network)}
    if own := networks - {each.id for each in tx.among(NeutronRecord, "id", networks)}:
        raise Conflict(
            "NotEmpty",
            f"Baryon has networks that Neutron did not give it, such as {min(own)}. "
            "It needs an empty database.",
        )
    tx.replace({(NeutronRecord, DATABASE): NeutronRecord(id=DATABASE, kind=DATABASE, digest=database)})
