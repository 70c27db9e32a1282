"""Fuzzes one of the Python readers' targets: `python_target.py TARGET [libFuzzer's arguments]`.

It runs in a folder that `cases.lay_out` has filled.
"""

import importlib
import logging
import resource
import sys
import warnings
from contextlib import suppress
from pathlib import Path

import atheris

_LOADED_AT_FIRST_USE = ("_io.hdf5_contents", "ct._files.hdf5", "ct._files.matlab", "sparse._smat")
_MOST_FILE_BYTES = 1 << 20


def main() -> None:
    # Only anysize's code guides the search, so the packages that it uses are loaded first.
    for name in "h5py", "lz4.block", "PIL.Image", "scipy.io", "scipy.sparse", "tifffile":
        importlib.import_module(name)
    with atheris.instrument_imports(include=["anysize"], enable_loader_override=False):
        cases = importlib.import_module("cases")
        for name in _LOADED_AT_FIRST_USE:
            importlib.import_module(f"anysize.{name}")
    from anysize import Error

    target = sys.argv.pop(1)

    def run(content: bytes) -> None:
        with suppress(Error):
            cases.run(target, Path(), content)

    logging.disable()
    warnings.simplefilter("ignore")
    # A small valid file can describe a huge array. With little disk, that does not fit.
    resource.setrlimit(resource.RLIMIT_FSIZE, (_MOST_FILE_BYTES, _MOST_FILE_BYTES))
    atheris.Setup(sys.argv, run)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
