"""The rules for inputs and outputs, for every command and call that takes a path."""

import contextlib
import inspect
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from anysize import Checkpoint, DeviceFault, DoesNotFit, Error, InvalidInput, _core
from anysize._folder_change import MARKER
from path_users import (
    CASES,
    commands_with_paths,
    files_under,
    is_declared_with_path,
    public_calls,
    write_further_inputs,
)
from small_jobs import NEVER

EARLIER, NOBODY = b"earlier", 65534


def each(condition):
    cases = [
        pytest.param(case, id=case.covers, marks=[pytest.mark.slow] * ("demo" in case.covers))
        for case in CASES
        if condition(case)
    ]
    return pytest.mark.parametrize("case", cases)


writers = each(lambda case: case.output)


@pytest.fixture(scope="module")
def inputs(small_inputs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("further")
    write_further_inputs(folder, small_inputs)
    return folder


@pytest.fixture(autouse=True)
def in_a_copy_of_the_inputs(inputs):
    """Outside pytest's folder, which other users cannot enter. No test may change an input."""
    before, home = files_under(inputs), Path.cwd()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(shutil.copytree(inputs, folder, dirs_exist_ok=True))
        yield
        os.chdir(home)
        assert before.items() <= files_under(folder).items()


def results_of(case):
    output = Path(case.output)
    paths = sorted(output.iterdir()) if output.is_dir() else [output]
    return [path for path in paths if path.is_file() and not path.name.startswith(".")]


def earlier_results(case):
    case.run()
    for path in results_of(case):
        path.write_bytes(EARLIER)
    return results_of(case)


def refusal(case, capsys):
    with pytest.raises(InvalidInput) as refused:
        case.run()
    return f"{refused.value} {capsys.readouterr().err}"


@contextlib.contextmanager
def watching(observe):
    """Calls `observe(event, what)` at each call and return of this thread."""
    sys.setprofile(lambda _, event, what: observe(event, what))
    try:
        yield
    finally:
        sys.setprofile(None)


def changing(path):
    """Touches the file as soon as the job has begun to read it."""
    waiting = [Path(path).resolve()]

    def observe(event, _):
        if waiting and event == "return" and waiting[0] in _core.noted_inputs():
            os.utime(waiting[0], ns=(0, waiting.pop().stat().st_mtime_ns + 10**9))

    return watching(observe)


def test_the_table_has_every_command_and_flag():
    for name, options in commands_with_paths():
        words = {word for case in CASES if case.covers == name for word in case.run.args[0]}
        assert words, name
        assert all(words.intersection(flags) for flags in options), (name, options)


def test_the_table_has_every_call_that_is_declared_with_a_path():
    declared = {name for name, call in public_calls().items() if is_declared_with_path(call)}
    assert len(declared) > 10
    assert declared <= {case.covers for case in CASES}


def test_every_function_that_takes_files_as_operands_watches_them():
    takers = []
    for name, function in public_calls().items():
        path = "square.npz" if name.startswith("sparse") else "square.npy"
        parameters = inspect.signature(function).parameters.values()
        paths = [path for p in parameters if p.default is p.empty and p.kind < p.VAR_POSITIONAL]
        if not paths or "self" in inspect.signature(function).parameters:
            continue
        try:
            function(*paths)
        except (Error, TypeError, ValueError):
            continue
        takers.append(name)
        with changing(path), pytest.raises(InvalidInput, match="changed while"):
            print(name, function(*paths))
    assert len(takers) > 20


@each(lambda case: case.output and case.inputs)
def test_no_input_is_replaced(case, capsys):
    case.run()
    result = next(path for path in results_of(case) if path.suffix != ".png")
    for name in case.inputs:
        result.unlink()
        result.hardlink_to(name)
        assert "is an input, and would be lost" in refusal(case, capsys), name
        assert result.samefile(name)


@writers
def test_other_files_and_permissions_survive(case):
    results = earlier_results(case)
    bystanders = [results[0].with_name("notes.txt"), results[0].with_name("sub") / "labels.npy"]
    for path in bystanders:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    for path in results:
        path.chmod(0o640)
    case.run()
    assert [path.read_text() for path in bystanders] == ["mine", "mine"]
    assert all(path.read_bytes() != EARLIER for path in results)
    assert {path.stat().st_mode & 0o777 for path in results} == {0o640}
    if Path(case.output).is_dir():
        (aside,) = Path(case.output).glob("replaced-*")
        assert all((aside / path.name).read_bytes() == EARLIER for path in results)


@writers
def test_a_write_protected_result_is_refused(case, capsys):
    results = earlier_results(case)
    for path in [Path(), *Path().glob("out*"), results[0].parent, *results]:
        os.chown(path, os.geteuid() or NOBODY, -1)
    next(
        path for path in [*results, results[0]] if path.suffix != ".png" or path.stem == "out"
    ).chmod(0o444)
    before, user = files_under("."), os.geteuid()
    os.seteuid(user or NOBODY)
    try:
        message = refusal(case, capsys)
    finally:
        os.seteuid(user)
    assert "write-protected" in message
    assert files_under(".") == before


@writers
def test_a_failed_write_or_flush_leaves_one_whole_result(case, failing):
    with failing("write", NEVER) as seen:
        results = earlier_results(case)
    for turn in sorted({0, seen.count // 2, max(seen.count - 2, 0), seen.count - 1}):
        for path in results:
            path.write_bytes(EARLIER)
        before = files_under(".")
        try:
            with failing("write", turn):
                case.run()
        except DoesNotFit:
            assert files_under(".") == before, turn
        else:
            assert turn > 0 or Path(case.output).is_dir()
            assert all(path.read_bytes() != EARLIER for path in results_of(case)), turn


@writers
@pytest.mark.parametrize("exchanges", [True, False])
def test_at_any_moment_the_result_is_the_earlier_or_the_new_or_marked(case, monkeypatch, exchanges):
    if not exchanges:
        monkeypatch.setattr(_core, "exchange", lambda *_: False)
    results, seen = earlier_results(case), []

    def observe(event="c_return", function=os.rename):
        if event == "c_return" and function in (os.rename, os.link, os.unlink, os.mkdir, os.rmdir):
            is_marked = not exchanges and Path(case.output, MARKER).exists()
            ages = {path.read_bytes() == EARLIER if path.exists() else None for path in results}
            seen.append("marked" if is_marked else ages)

    with watching(observe):
        case.run()
    observe()
    assert all(state in ({True}, {False}, "marked") for state in seen)
    assert seen[-1] == {False}


@each(lambda case: case.output and case.output != "out.png")
def test_no_picture_or_stream_costs_the_result(case, monkeypatch):
    case.run()
    results = [path for path in results_of(case) if path.suffix != ".png"]
    for path in results:
        path.unlink()
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: 1 / 0)
    with (
        Path("/dev/full").open("w", buffering=1) as full,
        contextlib.redirect_stdout(full),
        contextlib.redirect_stderr(full),
    ):
        case.run()
    assert all(path.stat().st_size for path in results)


@writers
def test_the_users_matplotlib_settings_change_no_picture(case):
    import matplotlib as mpl

    def pictures():
        case.run()
        paths = [*Path().glob("out.png"), *Path(case.output).glob("*.png")]
        return {path: path.read_bytes() for path in paths}

    plain = pictures()
    with mpl.rc_context({"text.usetex": True, "image.cmap": "jet", "savefig.transparent": True}):
        assert pictures() == plain


@each(lambda case: case.is_long)
def test_scratch_files_need_no_temporary_folder(case, monkeypatch):
    monkeypatch.setenv("TMPDIR", "/proc")
    monkeypatch.setattr(tempfile, "tempdir", "/proc")
    if case.is_command:
        case.run("--host-memory", "1B")
    else:
        case.run(host_memory=1)
    assert results_of(case)


@each(lambda case: case.is_long)
def test_progress_is_private_and_is_kept_unless_discarded(case, failing, capsys):
    folder = Path(f"{case.output}.checkpoint")

    def has_resumed(restart=False):
        if case.is_command:
            case.run("--checkpoint-seconds", "0", *["--restart"] * restart)
            return f"Going on from the checkpoint '{folder.absolute()}'" in capsys.readouterr().err
        with Checkpoint(folder, seconds=0, **{"resume": False} if restart else {}) as saved:
            case.run(checkpoint=saved)
        return saved.resumed

    with failing("launch", NEVER) as seen:
        assert not has_resumed()
    for restart in False, True:
        with pytest.raises(DeviceFault), failing("launch", int(0.9 * seen.count)):
            has_resumed()
        assert folder.stat().st_mode & 0o077 == 0
        assert has_resumed(restart) != restart
        assert not folder.exists()


@each(lambda case: case.inputs)
def test_an_input_that_changes_is_an_error(case, capsys):
    for name in case.inputs:
        with changing(name):
            message = refusal(case, capsys)
        assert f"{Path(name).name}' changed while the job was using it" in message
        assert not list(Path().glob("out*"))
