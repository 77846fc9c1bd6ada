"""Mininet's prompt, with the cloud's clients."""

import subprocess

from mininet.cli import CLI
from mininet.log import error, output
from mininet.node import Node

from controller.lab.errors import LabError
from controller.lab.mininet.cloud import Cloud


class Prompt(CLI):
    mn: Cloud
    identchars = CLI.identchars + "-."  # as in guests' names
    readlineInited = True  # or it would leave a history in root's home

    def do_openstack(self, line: str) -> None:
        """Run the OpenStack client, as in a shell.
        Usage: openstack port list"""
        self._run_client(f"openstack {line}")

    def do_baryon(self, line: str) -> None:
        """Run the baryon command, as in a shell.
        Usage: baryon trace GUEST GUEST tcp/22"""
        self._run_client(f"baryon {line}")

    def do_links(self, _line: str) -> None:
        """List the links, and whether each is up."""
        for link in self.mn.links:
            ends = (link.intf1, link.intf2)
            state = "up" if all(end.isUp() for end in ends) else "down"
            output(f"{' <-> '.join(f'{end.node}:{end}' for end in ends)} {state}\n")

    def precmd(self, line: str) -> str:
        if not self.isatty() and line != "EOF":
            output(f"{line}\n")  # as a terminal would
        # The shell knows a comment from a # in quotes.
        return (
            line.strip() if self.parseline(line)[0] in ("openstack", "baryon") else str(super().precmd(line))
        )

    def onecmd(self, line: str) -> object:
        self.mn.follow_guests()
        try:
            return super().onecmd(line.strip())
        except LabError as failure:
            error(f"*** {failure}\n")
            return None

    def postloop(self) -> None:
        if self.isatty():
            subprocess.run(["stty", "icanon"], check=False)  # Mininet turns it off for a node's command

    def waitForNode(self, node: Node) -> None:
        if self.isatty():
            super().waitForNode(node)
        # Mininet would type the rest of a script into the node's command.
        while node.waiting:
            output(node.monitor())

    def _run_client(self, line: str) -> None:
        lab = self.mn.lab
        lab.turn_to_living_controller()
        subprocess.run(
            lab.mgmt.command("bash", "-c", line),
            env=lab.mgmt.environment(),
            stdin=None if self.isatty() else subprocess.DEVNULL,
            check=False,
        )
