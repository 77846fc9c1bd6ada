"""From changed records to the traffic that they affect."""

import time
from dataclasses import dataclass, field
from itertools import chain, product

from controller.debug.what_if.answer import Wording
from controller.debug.what_if.changes import blind_spots, caveats, list_changes
from controller.debug.what_if.ends import Ends
from controller.debug.what_if.focus import Focus
from controller.debug.what_if.mentions import Mentions
from controller.debug.what_if.reach import Finding, Pair
from controller.debug.what_if.scope import Scope, projects_of
from controller.debug.what_if.worlds import Records, World, Worlds
from controller.planner.planner import Planner
from controller.plugin import Plugins
from controller.services.caller import Caller
from controller.settings import Settings
from controller.turns import in_slices

MOST_CPU_SECONDS = 20


@dataclass(slots=True)
class Judgement:
    wording: Wording
    projects: set[str] = field(default_factory=set)
    findings: list[Finding] = field(default_factory=list)
    unjudged: list[str] = field(default_factory=list)


async def judge(
    before: Planner, after: Planner, records: Records, plugins: Plugins, settings: Settings, reader: Caller
) -> Judgement:
    """The two are forks of one planner. It changes them."""
    deadline = time.thread_time() + MOST_CPU_SECONDS
    old = World(before, plugins, settings, reader)
    worlds = Worlds(old, World(after, plugins, settings, reader, twin=old))
    await in_slices(worlds.after.apply(records))
    changes, judged = (
        list_changes(worlds, records),
        {it.model: it for it in plugins.every(lambda p: p.judged)},
    )
    if not changes:
        return Judgement(Wording(worlds, [], []))
    changed = [record for each in changes for record in each.versions]
    scope = Scope(worlds, projects_of(worlds, changed) if old.names.for_admin else {reader.project_id})
    await in_slices(scope.gather())
    ends = Ends(worlds, scope, mentions := Mentions())
    await in_slices(chain(mentions.gather(scope, judged), ends.gather()))
    unjudged = chain(
        *(caveats(worlds, each, judged) for each in changes), blind_spots(worlds, scope, changes)
    )
    judgement = Judgement(
        Wording(worlds, ends.all, changes), scope.projects, unjudged=list(dict.fromkeys(unjudged))
    )
    # Without them their addresses are any host's, so the answer tells nothing of their rules.
    for world in worlds if ends.strangers else ():
        await in_slices(world.apply(dict.fromkeys(ends.strangers)))

    causes, focus = {each.record.id for each in changes}, Focus(worlds, scope, changes, judged)
    for source, target in product(ends.all, repeat=2):
        if not source.sends or source.version != target.version or (source.region and target.region):
            continue
        pair, services = Pair(worlds, scope, source, target, causes), focus.between(source, target)
        for wire in source.wires if source.region else [""]:
            async for _ in pair.explore(services, wire):
                if time.thread_time() > deadline:
                    judgement.unjudged.append(
                        f"The ports fall into {len(ends.all)} classes, and {MOST_CPU_SECONDS} s were "
                        "not enough for all their pairs. More may be lost or gained."
                    )
                    return judgement
        judgement.findings += pair.findings.values()
    return judgement
