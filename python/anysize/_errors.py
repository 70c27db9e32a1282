"""The ways a job can fail. Each message says what happened, the numbers, and what to change."""

from anysize._spelling import spelt


class Error(Exception):
    """The base of anysize's errors. Ctrl-C is not one: it stays a `KeyboardInterrupt`."""

    __module__ = "anysize"

    def __init__(self, *args: object) -> None:
        super().__init__(*(spelt(arg) if isinstance(arg, str) else arg for arg in args))


class InvalidInput(Error, ValueError):
    """An argument, a setting or a file is wrong."""

    __module__ = "anysize"


class IndexOutOfRange(InvalidInput, IndexError):
    """An index lies outside its axis, or does not suit the array."""

    __module__ = "anysize"


class DoesNotFit(Error):
    """No plan fits the device memory, the host memory or the disk.

    `minimum_bytes` is the least amount that would do, of the resource that the message names.
    """

    __module__ = "anysize"

    def __init__(self, message: str, minimum_bytes: int) -> None:
        super().__init__(message, minimum_bytes)
        self.minimum_bytes = minimum_bytes

    def __str__(self) -> str:
        return str(self.args[0])


class DeviceFault(Error):
    """A kernel, the driver or a storage device failed."""

    __module__ = "anysize"


class Cancelled(Error):
    """The job was asked to stop. Raise it from a `progress` function to do that."""

    __module__ = "anysize"
