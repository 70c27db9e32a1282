"""GPU engines that run a job of any size on the hardware at hand.

Every job takes these keywords:

device
    "auto" (all usable GPUs, else the CPU), "cpu", "cuda" or a list such as "cuda:0,1".
memory
    Hard budget per device, such as "2GiB" or a number of bytes.
host_memory
    Hard budget for host buffers. What goes beyond it streams through `scratch`.
scratch
    Folder for spills. By default where the output is made, else the temporary folder.
like
    Cards whose limits to run within, as that many logical devices: "p5000,p5000" or a list.
progress
    Called as `progress(stage, done, total)` on the calling thread; `total` is 0 while unknown.
    Whatever it raises, such as `Cancelled`, stops the job and reaches the caller.
checkpoint
    A `Checkpoint`, in which a long call saves its progress, and from which it can go on.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from anysize import _core
from anysize._checkpoint import Checkpoint
from anysize._engines import ENGINES as _ENGINES
from anysize._errors import Cancelled, DeviceFault, DoesNotFit, Error, IndexOutOfRange, InvalidInput
from anysize._job import Report, last_run, plan, release_memory

if TYPE_CHECKING:
    from anysize import ct, dense, sparse, spikes, xray

__all__ = [
    "Cancelled",
    "Checkpoint",
    "DeviceFault",
    "DoesNotFit",
    "Error",
    "IndexOutOfRange",
    "InvalidInput",
    "Report",
    "ct",
    "dense",
    "last_run",
    "plan",
    "release_memory",
    "sparse",
    "spikes",
    "xray",
]
__version__ = _core.version


def __getattr__(name: str) -> ModuleType:
    # An engine loads at first use, with the packages that only it needs.
    if name in _ENGINES:
        return importlib.import_module(f"anysize.{name}")
    raise AttributeError(f"module 'anysize' has no attribute {name!r}")
