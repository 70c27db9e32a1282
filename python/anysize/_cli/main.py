"""The entry point: every outcome becomes an exit code, and a message or a JSON object."""

import io
import itertools
import json
import sys
from collections.abc import Sequence

from anysize._errors import Cancelled, DeviceFault, DoesNotFit, Error, InvalidInput

_EXIT_CODES = {InvalidInput: 2, DoesNotFit: 3, DeviceFault: 4, Cancelled: 130}


def _fail(kind: type[Error], message: str, as_json: bool, **details: int) -> int:
    print(f"anysize: {message}", file=sys.stderr)
    if as_json:
        print(json.dumps({"error": kind.__name__, "message": message, **details}))
    return _EXIT_CODES[kind]


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    # Read ahead of the parser, whose own errors must be JSON too.
    as_json = "--json" in itertools.takewhile(lambda word: word != "--", arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file's name may be any bytes
    try:
        from anysize._cli.app import run

        return run(arguments)
    except KeyboardInterrupt:
        return _fail(Cancelled, "Interrupted.", as_json)
    except DoesNotFit as error:
        return _fail(DoesNotFit, str(error), as_json, minimum_bytes=error.minimum_bytes)
    except Error as error:
        return _fail(type(error), str(error), as_json)
    except MemoryError:
        return _fail(DoesNotFit, "The host ran out of memory. Set a lower --host-memory.", as_json)
    except OSError as error:
        return _fail(InvalidInput, f"{error}. Check the path and its permissions.", as_json)
