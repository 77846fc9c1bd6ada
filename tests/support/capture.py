"""Watching frames go by. A `wanted` is bytes that a frame contains, or a test of the frame."""

import socket
import struct
import time

from controller.lab.waiting import wait_until

# How long a frame that should never come is waited for.
QUIET_SECONDS = 0.3

_EVERY_PROTOCOL = 0x0003
_SOL_PACKET, _PACKET_AUXDATA, _PACKET_IGNORE_OUTGOING, _SO_RCVBUFFORCE = 263, 8, 23, 33
_AUXDATA = struct.Struct("=I12xHH")
_VLAN_VALID = 0x10


class _Frames:
    def matching(self, wanted):
        return [frame for frame in self.frames if (wanted(frame) if callable(wanted) else wanted in frame)]

    def wait_for(self, wanted):
        """The first such frame."""
        return wait_until(lambda: self.matching(wanted), f"a frame with {wanted!r}", timeout=10)[0]

    def never_sees(self, wanted):
        deadline = time.monotonic() + QUIET_SECONDS
        wait_until(lambda: self.matching(wanted) or time.monotonic() > deadline, "a quiet spell")
        return not self.matching(wanted)


class Capture(_Frames):
    """All that crosses an interface from now on, in either direction."""

    def __init__(self, host, interface, arriving_only=False):
        self._frames = []
        with host.entered():
            self._socket = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
        self._socket.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, 1 << 24)
        self._socket.setsockopt(_SOL_PACKET, _PACKET_AUXDATA, 1)
        self._socket.setsockopt(_SOL_PACKET, _PACKET_IGNORE_OUTGOING, arriving_only)
        self._socket.bind((interface, _EVERY_PROTOCOL))
        self._socket.setblocking(False)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._socket.close()

    def fileno(self):
        return self._socket.fileno()

    def send(self, frame):
        self._socket.send(frame)

    def take(self):
        """The frames since this was last called."""
        taken, self._frames = self.frames, []
        return taken

    @property
    def frames(self):
        while True:
            try:
                frame, [(_, _, auxdata)], _, _ = self._socket.recvmsg(1 << 16, 64)
            except BlockingIOError:
                return self._frames
            status, tag, tag_type = _AUXDATA.unpack(auxdata)
            if status & _VLAN_VALID:  # the kernel takes the tag out
                frame = frame[:12] + struct.pack("!HH", tag_type, tag) + frame[12:]
            self._frames.append(frame)


class SandboxCapture(_Frames):
    """All that reaches a guest in a sandbox from now on."""

    def __init__(self, guest):
        self._guest = guest
        self._earlier = len(guest.delivered())

    @property
    def frames(self):
        return self._guest.delivered()[self._earlier :]
