"""Filesystems that fail: one that fills up, and one that hangs. Mounting them takes root."""

import contextlib
import ctypes
import errno
import os
import select
import stat
import struct
import threading

from harness.process import in_background

libc = ctypes.CDLL(None, use_errno=True)
MNT_DETACH = 2

LOOKUP, FORGET, GETATTR, OPEN, READ, RELEASE, FLUSH, INIT = 1, 2, 3, 14, 15, 18, 25, 26
UNANSWERED = {FORGET, 36, 42}  # and INTERRUPT and BATCH_FORGET
PARALLEL_LOOKUPS, DIRECT_IO = 1 << 18, 1
ROOT = 1
CONTENT = b"remote"


@contextlib.contextmanager
def mounted(kind, path, options):
    path.mkdir(parents=True, exist_ok=True)
    if libc.mount(b"test", bytes(path), kind.encode(), 0, options.encode()) != 0:
        raise OSError(ctypes.get_errno(), f"cannot mount {kind}; this test needs root")
    try:
        yield path
    finally:
        libc.umount2(bytes(path), MNT_DETACH)


def fill(folder):
    """Takes all the space that is left on a small disk."""
    with contextlib.suppress(OSError), open(folder / "filler", "wb", buffering=0) as file:
        while True:
            file.write(bytes(4096))


def operation_of(request):
    return struct.unpack_from("2I", request)[1]


def attributes(node):
    mode = stat.S_IFDIR if node == ROOT else stat.S_IFREG
    return struct.pack("6Q10I", node, len(CONTENT), 0, 0, 0, 0, 0, 0, 0, mode | 0o777, 1, *[0] * 5)


class HangingFilesystem(contextlib.ExitStack):
    """A FUSE mount that has a file for every number, and holds back requests when told to."""

    def __init__(self, path):
        super().__init__()
        self.path = path
        self.hangs_on = []
        self.held = []
        self._lock = threading.Lock()
        self._device = os.open("/dev/fuse", os.O_RDWR | os.O_NONBLOCK)
        # Closing the device fails all that still waits.
        self.callback(os.close, self._device)
        options = f"fd={self._device},rootmode=40000,user_id={os.getuid()},group_id={os.getgid()}"
        self.enter_context(mounted("fuse", path, options))
        self._closing = threading.Event()
        self.callback(in_background(self._serve).join)
        self.callback(self._closing.set)
        # Until INIT is answered, the kernel makes the lookups in a folder take turns.
        os.stat(path)

    def operations_held(self):
        return [operation_of(request) for request in self.held]

    def recover(self, then=()):
        """Answers what was held, and from now on hangs on the operations in `then`."""
        with self._lock:
            self.hangs_on = then
            while self.held:
                self._answer(self.held.pop())

    def _serve(self):
        while not self._closing.is_set():
            select.select([self._device], [], [], 0.05)
            with contextlib.suppress(BlockingIOError), self._lock:
                request = os.read(self._device, 1 << 17)
                if operation_of(request) in self.hangs_on:
                    self.held.append(request)
                else:
                    self._answer(request)

    def _answer(self, request):
        _, operation, unique, node = struct.unpack_from("2I2Q", request)
        body, error, reply = request[40:], 0, b""
        if operation in UNANSWERED:
            return
        if operation == INIT:
            reply = struct.pack("4I2HI40x", 7, 31, 0, PARALLEL_LOOKUPS, 0, 0, 4096)
        elif operation == LOOKUP and body[:-1].isdigit():
            node = int(body[:-1]) + ROOT + 1
            reply = struct.pack("Q32x", node) + attributes(node)
        elif operation == GETATTR:
            reply = bytes(16) + attributes(node)
        elif operation == OPEN:
            reply = struct.pack("Q2I", 0, DIRECT_IO, 0)
        elif operation == READ:
            _, offset, size = struct.unpack_from("2QI", body)
            reply = CONTENT[offset : offset + size]
        elif operation not in (FLUSH, RELEASE):
            error = errno.ENOENT if operation == LOOKUP else errno.ENOSYS
        os.write(self._device, struct.pack("IiQ", 16 + len(reply), -error, unique) + reply)
