"""Changing several files of a folder, so that no kill leaves a mixture that passes for a result.

The files are renamed one by one, under a marker that lists the change: the next job finishes what a
killed one began. Where the system can, nobody sees that. The folder first changes places with a
stand-in, made of hard links, which already looks as it will; and then changes back.
"""

import json
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from anysize import _core
from anysize._errors import InvalidInput
from anysize._notes import note

LOCK, MARKER = ".anysize-lock", "anysize-unfinished.json"
_FORMAT = {"format": "anysize unfinished folder", "version": 1}
_EXPLANATION = "This folder is half written. The next anysize job that uses it will finish it."
_WORK = ".anysize-change"
_LOCK_POLL_SECONDS = 0.01
# Linking more of the user's own files than this would hold up the job.
_MOST_LINKS = 20_000


class Change(NamedTuple):
    """The names of earlier files to discard, and of those to keep in the subfolder `aside`."""

    discarded: list[str]
    kept: list[str]
    aside: str


def new_aside() -> str:
    return f"replaced-{secrets.token_hex(3)}"


def names_in(folder: Path) -> list[str]:
    return sorted(path.name for path in folder.iterdir())


@contextmanager
def locked(folder: Path, name: str = LOCK) -> Iterator[None]:
    """Waits for its turn among threads and processes. One at `LOCK` is only for renaming."""
    lock = _core.Lock()
    while not lock.take(folder / name):
        time.sleep(_LOCK_POLL_SECONDS)
    try:
        yield
    finally:
        with suppress(OSError):
            (folder / name).unlink()
        lock.release()


def _outgoing(folder: Path, change: Change) -> list[tuple[Path, Path]]:
    places = dict.fromkeys(change.discarded, folder / _WORK / "earlier")
    places |= dict.fromkeys(change.kept, folder / change.aside)
    return [(folder / name, place / name) for name, place in places.items()]


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(exist_ok=True)
    source.rename(target)


def _unmark(folder: Path) -> None:
    _core.flush_names(folder)
    (folder / MARKER).unlink(missing_ok=True)
    _core.flush_names(folder)
    shutil.rmtree(folder / _WORK, ignore_errors=True)


def _change_in_place(folder: Path, staging: Path, change: Change) -> None:
    new = folder / _WORK / "new"
    moves = _outgoing(folder, change) + [(new / name, folder / name) for name in names_in(staging)]
    shutil.rmtree(folder / _WORK, ignore_errors=True)
    done = 0
    try:
        _move(staging, new)
        _core.flush_names(folder / _WORK)
        fields = _FORMAT | {"note": _EXPLANATION} | change._asdict()
        _core.OutputFile(folder / MARKER).commit(json.dumps(fields, indent=1).encode())
        for move in moves:
            done += 1
            _move(*move)
    except BaseException:
        for source, target in reversed(moves[:done]):
            if os.path.lexists(target) and not os.path.lexists(source):
                target.rename(source)
        with suppress(OSError):
            (folder / change.aside).rmdir()
        _unmark(folder)
        raise
    _unmark(folder)


def _marked_change(folder: Path) -> Change:
    """A marker may come from anywhere, so it can name nothing outside its folder."""
    try:
        fields = json.loads((folder / MARKER).read_bytes())
        change = Change(*(fields[name] for name in Change._fields))
        names = [*change.discarded, *change.kept, change.aside]
        places = change.aside, _WORK, f"{_WORK}/new", f"{_WORK}/earlier"
        if (
            _FORMAT.items() <= fields.items()
            and all(name == Path(name).name and name not in ("", "..") for name in names)
            and not any((folder / place).is_symlink() for place in places)
            and (folder / _WORK / "new").is_dir()
        ):
            return change
    except (ValueError, LookupError, TypeError):
        pass
    raise InvalidInput(
        f"'{folder}' is half written, and its {MARKER} is damaged or of a later format. Check its "
        "files, and remove that one."
    )


def finish_under_lock(folder: Path) -> None:
    if not (folder / MARKER).exists():
        return
    change, new = _marked_change(folder), folder / _WORK / "new"
    for source, target in _outgoing(folder, change):
        if os.path.lexists(source) and not os.path.lexists(target):
            _move(source, target)
    since = new_aside()
    for name in names_in(new):
        if os.path.lexists(folder / name):
            _move(folder / name, folder / since / name)
        _move(new / name, folder / name)
    _unmark(folder)
    note(f"A job was killed while it wrote '{folder}'. Its result there is now complete.")


def finish_change(folder: Path) -> None:
    """Completes what a killed job began there, if anything."""
    if os.path.exists(folder / MARKER):  # noqa: PTH110
        try:
            with locked(folder):
                finish_under_lock(folder)
        except OSError as error:
            raise InvalidInput(
                f"'{folder}' is half written, and cannot be finished: {error.strerror}. Run the "
                "job that wrote it again."
            ) from None


class _StandIn:
    """What a folder will hold after a change, as hard links."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._linked: dict[Path, int] = {}

    def _link(self, source: Path, name: Path) -> None:
        if source.name == "anysize.lock" or (source.name.startswith(LOCK) and name != Path(LOCK)):
            raise OSError("Another job may be working there.")
        if source.name.startswith(".anysize-for-") or len(self._linked) > _MOST_LINKS:
            raise OSError("Another job may be working there, or it holds too much.")
        self._linked[name] = source.lstat().st_ino
        if source.is_symlink() or not source.is_dir():
            os.link(source, self.path / name, follow_symlinks=False)
            return
        if not os.access(source, os.W_OK):
            raise OSError("Its stand-in could not be removed.")
        (self.path / name).mkdir()
        for path in source.iterdir():
            self._link(path, name / path.name)
        _core.copy_access(source, self.path / name)

    def build(self, folder: Path, staging: Path, change: Change) -> None:
        self.path.mkdir()
        _core.copy_access(folder, self.path)
        for name in {*names_in(folder)} - {*change.discarded, *change.kept, _WORK}:
            self._link(folder / name, Path(name))
        for name in change.kept:
            (self.path / change.aside).mkdir(exist_ok=True)
            self._linked[Path(change.aside)] = (self.path / change.aside).stat().st_ino
            self._link(folder / name, Path(change.aside, name))
        for name in names_in(staging):
            self._link(staging / name, Path(name))
        _core.flush_names(self.path)

    def hand_over(self, folder: Path) -> None:
        """Moves to the folder what other programs made while they saw the stand-in."""
        for path in list(self.path.rglob("*")):
            name = path.relative_to(self.path)
            with suppress(OSError):
                is_known = self._linked.get(name) == path.lstat().st_ino
                if not is_known and not (path.is_dir() and (folder / name).is_dir()):
                    path.rename(folder / name)


def change_folder(folder: Path, staging: Path, change: Change) -> None:
    """Moves the files of `staging` in, under the lock. A stand-in is made beside `staging`."""
    stand_in = _StandIn(staging.with_name("stand-in"))
    try:
        if staging.is_relative_to(folder):
            raise OSError("It cannot change places with a part of itself.")
        stand_in.build(folder, staging, change)
    except OSError:
        _change_in_place(folder, staging, change)
        return
    own = folder.stat()
    try:
        is_hidden = _core.exchange(stand_in.path, folder)
        _change_in_place(stand_in.path if is_hidden else folder, staging, change)
    finally:
        if not os.path.samestat(folder.stat(), own) and _core.exchange(stand_in.path, folder):
            with suppress(OSError):
                _core.flush_names(folder.parent)
            stand_in.hand_over(folder)
