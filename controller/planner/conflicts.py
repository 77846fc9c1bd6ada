"""Finds the flows that lose to another with the same match and other actions."""

from collections.abc import Iterator

from controller.model.derived import AppError
from controller.planner.entries import winner
from controller.planner.wanted import Suspects
from controller.southbound.openflow.encoder import is_conjunction


def conflicts_among(suspects: Suspects) -> Iterator[AppError]:
    """Takes out the suspects that have no conflict, as most have only for a part of one pass."""
    for suspect in list(suspects):
        rivals = suspect[0].sources(suspect[1])
        if len({each.actions for each in rivals}) < 2 or all(is_conjunction(each.actions) for each in rivals):
            suspects.remove(suspect)
            continue
        first = winner(rivals)
        for app, record_id, resource_id in (each.origin for each in rivals if each.actions != first.actions):
            message = (
                f"A flow of {app.name} is not in force: {first.origin.app.name} gives the same table, "
                "priority and match other actions."
            )
            yield AppError(
                id=f"{app.name}/{first.origin.app.name}/{record_id}", resource_id=resource_id, message=message
            )
