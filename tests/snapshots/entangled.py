"""An environment that can be told to keep state outside its own memory."""

import _thread
import ctypes
import gzip
import io
import mmap
import multiprocessing
import os
import random
import signal
import socket
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

from envserver.worker.loading.threads import use_threads
from tests.fakes import Gadget


class Entangled(Gadget):
    def take(self, what, path):
        self._held = {
            "helper": lambda: subprocess.Popen(["sleep", "600"]),
            "connection": socket.socketpair,
            "thread": lambda: threading.Thread(target=time.sleep, args=[600], daemon=True).start(),
            "native thread": _start_native_thread,
            "database": lambda: Path(path).open("w+"),  # noqa: SIM115
            "shared memory": lambda: multiprocessing.RawArray("b", 8),
            "unnamed memory": lambda: mmap.mmap(-1, 4096),
            "raw log": lambda: os.open(path, os.O_WRONLY | os.O_CREAT),
            "timer": lambda: signal.alarm(600),
            "log": lambda: Path(path).open("w"),  # noqa: SIM115
            "compressed log": lambda: gzip.open(path, "wt"),  # noqa: SIM115
            "library": lambda: ctypes.CDLL(path),
            "folder": lambda: os.open(path, os.O_RDONLY),
            "temporary folder": lambda: tempfile.TemporaryDirectory(dir=path),
            "brief thread": lambda: _thread.start_new_thread(self._load, ()),
            "data": lambda: Path(path).open("rb", buffering=0),  # noqa: SIM115
        }[what]()

    def read(self):
        return self._held.read(1)

    def _load(self):
        time.sleep(0.05)
        self.level = 2

    def write(self, line):
        print(line, file=self._held)

    def next_number(self):
        return self._held.next()

    def seek(self, offset):
        return os.lseek(self._held, offset, os.SEEK_CUR)

    def run_network(self):
        import torch

        use_threads(2)  # As a worker does that has the cores.
        return (torch.randn(256, 512) @ torch.randn(512, 512)).sum().item()

    def count(self):
        self._held[0] += 1
        return self._held[0]

    def reseed_in_forks(self):
        os.register_at_fork(after_in_child=np.random.seed)

    def draw(self):
        return random.random(), np.random.random()

    def note_closing_in(self, path):
        self._closing_log = path

    def close(self):
        if isinstance(getattr(self, "_held", None), io.TextIOBase):
            self._held.close()
        if hasattr(self, "_closing_log"):
            with Path(self._closing_log).open("a") as log:
                log.write("closed\n")


def _start_native_thread():
    libc = ctypes.CDLL(None)
    libc.pthread_create(ctypes.byref(ctypes.c_ulong()), None, libc.pause, None)
