"""Pictures, which appear whole or not at all, whatever the user's Matplotlib settings."""

from __future__ import annotations

import io
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from anysize import _core
from anysize._errors import InvalidInput
from anysize._folder_change import locked, new_aside
from anysize._notes import extra
from anysize._outputs import file_and_dataset, note_set_aside

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_ENDINGS = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
# As a PNG file stores its maker's name, before the pixels.
_MAKER, _MAKER_FIELD, _HEAD_BYTES = "anysize", b"\0\0\0\x10tEXtSoftware\0anysize", 256

Draw = Callable[[], "Figure"]


def new_figure(width: float, height: float) -> Figure:
    """In inches. Matplotlib is loaded only here, since the user's settings can make that fail."""
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained")


def drawn(draw: Draw, ending: str | None) -> tuple[Figure, bytes]:
    """The figure and, with an ending, its file's content."""
    from matplotlib import style

    content = io.BytesIO()
    with style.context("default"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # such as for a file name in another script
        figure = draw()
        if ending:
            metadata = {"Software": _MAKER} if ending == ".png" else None
            figure.savefig(
                content, format=ending[1:], dpi=150, bbox_inches="tight", metadata=metadata
            )
    return figure, content.getvalue()


class PictureFile:
    """Opened before the long work, so that a bad name or folder fails at once."""

    def __init__(self, path: Path) -> None:
        self.path, self._ending = path, path.suffix.lower()
        if self._ending not in _ENDINGS:
            raise InvalidInput(
                f"Cannot tell the picture format of '{path}'. End it in {', '.join(_ENDINGS)}."
            )
        self._file = _core.OutputFile(path)

    def save(self, draw: Draw) -> Figure:
        figure, content = drawn(draw, self._ending)
        self._file.commit(content)
        return figure

    def try_to_save(self, draw: Draw) -> bool:
        """For a picture that only goes with the result."""
        with extra(f"The picture '{self.path}'"):
            self.save(draw)
            return True
        return False


class Preview:
    """The picture beside an output file. Nobody has named it, so it replaces only its like."""

    def __init__(self, output: Path) -> None:
        self._subject = file_and_dataset(output)[0]
        self.path = self._subject.with_suffix(".png")
        self.is_saved = False

    def _is_ours(self) -> bool:
        if self.path.is_symlink() or not self.path.is_file() or not os.access(self.path, os.R_OK):
            return False
        with self.path.open("rb") as file:
            return _MAKER_FIELD in file.read(_HEAD_BYTES)

    def _make_way(self) -> None:
        if self._is_ours() or not os.path.lexists(self.path):
            return
        if self.path.is_dir():
            raise InvalidInput("a folder has its name.")
        _core.require_replaceable(self.path)
        aside = self.path.with_name(new_aside())
        aside.mkdir()
        self.path.rename(aside / self.path.name)
        note_set_aside([self.path.name], aside)

    def save_after(self, commit_subject: Callable[[], None], draw: Draw) -> None:
        """The result comes first. No picture of an earlier result, or of another job's, stays."""
        commit_subject()
        with extra(f"The picture '{self.path}'"):
            subject = self._subject.stat()
            try:
                _, content = drawn(draw, ".png")
            except BaseException:
                if self._is_ours() and not _core.obstacle_to_replacing(self.path):
                    self.path.unlink()
                raise
            with locked(self.path.parent):
                if os.path.samestat(subject, self._subject.stat()):
                    self._make_way()
                    _core.OutputFile(self.path).commit(content)
                    self.is_saved = True


def set_title(axes: Axes, text: str) -> None:
    """Shows `text` as it is, even a file name with dollar signs or undecodable bytes."""
    axes.set_title(os.fsencode(text).decode(errors="replace"), parse_math=False, fontsize=10)
