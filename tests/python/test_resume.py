"""Checkpoints: a job that is stopped anywhere goes on to the uninterrupted result."""

import shutil
import signal
import subprocess
import sys
import tempfile
import time
import zlib
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

import anysize
from anysize import Checkpoint, DeviceFault, InvalidInput, ct, dense, sparse
from anysize._signals import STOPPING
from ct_support import ITERATIVE, exact, scan_of
from small_jobs import ANYSIZE, JOBS, NEVER, assert_same_result, command, result_at

EAGER = "--checkpoint-seconds", "0"
# What a checkpoint has beside the data that a plan counts.
BOOKKEEPING_BYTES = 4096
# A command that gets a signal when it first shows progress in its long stage.
SIGNALLED = """
import contextlib, signal, sys
from anysize._cli import jobs, main
number = int(sys.argv[1])
signal.signal(number, signal.SIG_DFL)
waiting = [number]
def show(stage, done, total):
    if waiting and not stage.startswith("Reading"):
        signal.raise_signal(waiting.pop())
jobs.progress_bar = lambda: contextlib.nullcontext(show)
sys.exit(main.main(sys.argv[2:]))
"""


def checkpoint_of(output):
    return output.with_name(f"{output.name}.checkpoint")


@pytest.fixture
def stopped(cli, failing, small_inputs, tmp_path):
    """Runs a job until a share of its launches is done, and gives its words and its output."""

    def run(name, device="cpu", share=0.8, flags=()):
        words, _ = command(name, small_inputs, tmp_path / "count", device)
        with failing("launch", NEVER) as seen:
            assert cli(*words, *flags, *EAGER).code == 0
        words, output = command(name, small_inputs, tmp_path / "run", device)
        with failing("launch", int(seen.count * share)):
            done = cli(*words, *flags, *EAGER)
        assert done.code == 4
        assert "The progress is saved in" in done.err
        return [*words, *flags], output

    return run


@pytest.mark.parametrize("name", JOBS)
def test_a_job_goes_on_under_another_budget(cli, stopped, plain_result, device, name):
    words, output = stopped(name, device)
    held = sum(part.stat().st_size for part in checkpoint_of(output).glob("part-*"))
    assert held <= cli(*words, "--plan").json["counts"]["checkpoint_bytes"] + BOOKKEEPING_BYTES
    memory = "12MiB" if name == "spikes" else "1MiB"
    done = cli(*words, "--memory", memory, "--like", "gt650m,gt650m")
    assert done.json.get("resumed"), done.err
    assert_same_result(name, result_at(output), plain_result(name, device), same_budget=False)
    assert [path.name for path in output.parent.iterdir()] == [output.name]


@pytest.mark.parametrize("name", ["sparse text", "fdk", "xray", "spikes"])
def test_a_job_that_is_stopped_again_and_again_ends(
    cli, failing, small_inputs, plain_result, tmp_path, name
):
    words, _ = command(name, small_inputs, tmp_path / "count", "cpu")
    with failing("launch", NEVER) as seen:
        cli(*words, *EAGER)
    words, output = command(name, small_inputs, tmp_path / "run", "cpu")
    # No run has the launches to do it all. A sort spends half on the noise, each time.
    launches = seen.count * 2 // 3 if name == "spikes" else seen.count // 2
    for _ in range(12):
        with failing("launch", launches):
            if cli(*words, *EAGER).code == 0:
                break
    assert_same_result(name, result_at(output), plain_result(name, "cpu"))


@pytest.mark.parametrize(
    ("name", "flag"), [("spikes", "--save-preprocessed"), ("project", "--sigma=0.1")]
)
def test_further_outputs_resume_too(cli, stopped, name, flag):
    words, output = stopped(name, share=0.95 if name == "spikes" else 0.6, flags=[flag])
    assert cli(*words).json["resumed"]
    assert_same_result(
        name, result_at(output), result_at(output.parents[1] / "count" / output.name)
    )


@pytest.mark.parametrize("share", [0.65, 0.8])
def test_a_sort_resumes_in_or_after_its_search_for_rare_neurons(cli, stopped, share):
    words, output = stopped("spikes", share=share, flags=["--learn-seconds=3"])
    assert cli(*words).json["resumed"]
    assert_same_result(
        "spikes", result_at(output), result_at(output.parents[1] / "count" / output.name)
    )


@pytest.mark.parametrize("stop", [signal.SIGKILL, *STOPPING], ids=lambda stop: stop.name)
def test_a_process_is_stopped_by_a_signal(cli, small_inputs, tmp_path, device, stop):
    histories = "--histories", "2e6" if device == "cpu" else "2e9"
    words, output = command("xray", small_inputs, tmp_path / "run", device)
    if stop == signal.SIGKILL:
        with subprocess.Popen([*ANYSIZE, *words, *histories, *EAGER]) as process:
            while process.poll() is None and not (checkpoint_of(output) / "index").exists():
                time.sleep(0.005)
            process.kill()
    else:
        process = subprocess.run([sys.executable, "-c", SIGNALLED, str(+stop), *words, *histories])
    assert process.returncode == (-stop if stop == signal.SIGKILL else 130)
    assert cli(*words, *histories).json["resumed"]
    words, plain = command("xray", small_inputs, tmp_path / "plain", device)
    cli(*words, *histories)
    assert_same_result("xray", result_at(output), result_at(plain))


def test_a_program_can_stop_a_call_and_keep_its_progress(tmp_path, device):
    x = np.random.default_rng(0).random((3000, 8))
    how = {"iterations": 30, "device": device}
    with pytest.raises(anysize.Cancelled), Checkpoint(tmp_path / "saved") as saved:
        dense.kmeans(x, 40, **how, checkpoint=saved, progress=lambda *_: saved.stop())
    with Checkpoint(tmp_path / "saved") as saved:
        assert not saved.stop()
        found = dense.kmeans(x, 40, **how, checkpoint=saved)
    assert saved.resumed
    np.testing.assert_allclose(found.centers, dense.kmeans(x, 40, **how).centers)


@pytest.mark.slow
def test_all_of_a_large_input_is_compared(tmp_path, failing):
    x = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.float32, (9 << 17, 4096))

    def run():
        with failing("launch", 4), Checkpoint(tmp_path / "saved", seconds=0) as saved:
            dense.multiply(x, np.ones((4096, 1), np.float32), checkpoint=saved, device="cpu")

    with pytest.raises(DeviceFault):
        run()
    x[777_777, 7] = 1
    with pytest.raises(InvalidInput, match="other inputs"):
        run()


def test_without_a_checkpoint_it_starts_afresh(cli, small_inputs, plain_result, tmp_path):
    words, output = command("sirt", small_inputs, tmp_path, "cpu")
    report = cli(*words, "--resume").json
    assert (report["resumed"], report["checkpoints"]) == (False, 0)
    assert_same_result("sirt", result_at(output), plain_result("sirt", "cpu"))


@pytest.mark.parametrize(
    ("name", "flags", "reason"),
    [
        ("sirt", ["--iterations", "6"], "iterations was 5 and is now 6"),
        ("fdk", ["--method", "cgls"], "method was fdk and is now cgls"),
        ("sparse", ["--transpose-b"], "other inputs, with a difference in B"),
        ("fdk", ["--filter", "hann"], "filter was ram_lak and is now hann"),
        ("sparse", ["--semiring", "or-and"], "semiring was plus-times and is now or-and"),
        ("xray", ["--seed", "1"], "seed was 7 and is now 1"),
        ("kmeans", ["-k", "4"], "k was 5 and is now 4"),
        ("spikes", ["--highpass-hz", "250"], "highpass_hz was 300 and is now 250"),
    ],
)
def test_other_settings_are_refused_and_lose_nothing(
    cli, stopped, plain_result, name, flags, reason
):
    words, output = stopped(name)
    refused = cli(*words, *flags)
    assert refused.code == 2
    assert reason in refused.json["message"]
    assert cli(*words).json["resumed"]
    assert_same_result(name, result_at(output), plain_result(name, "cpu"))


def test_a_sort_with_the_earlier_thresholds_does_not_go_on_from_the_defaults(cli, stopped):
    words, _ = stopped("spikes")
    assert cli(*words, "--match-threshold", 6).json["resumed"] is False


def test_one_changed_value_is_refused(cli, stopped, small_inputs, tmp_path):
    words, _ = stopped("dense")
    changed = np.load(small_inputs / "x.npy")
    changed[333, 7] += 1e-9
    np.save(tmp_path / "x.npy", changed)
    words[2] = tmp_path / "x.npy"
    assert "other inputs, with a difference in A" in cli(*words).json["message"]
    assert cli(*words, "--restart").json["resumed"] is False


def flip(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2 - 200 if len(content) > 9000 else len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("name", ["sparse text", "dense", "sirt"])
@pytest.mark.parametrize(
    "damage", [flip, lambda path: path.write_bytes(b""), lambda path: path.unlink()]
)
def test_damage_to_any_file_is_refused(cli, stopped, tmp_path, name, damage):
    words, output = stopped(name, share=0.95)
    folder, whole = checkpoint_of(output), tmp_path / "whole"
    shutil.copytree(folder, whole)
    names = sorted(path.name for path in whole.iterdir() if path.name != "anysize.lock")
    for file in names[:4]:
        damage(folder / file)
        if (folder / "index").exists():
            refused = cli(*words)
            assert (refused.code, "it is damaged" in refused.err) == (2, True), file
            assert not output.exists()
        shutil.copy(whole / file, folder)


@pytest.mark.parametrize("name", ["sparse", "sparse text", "dense text"])
def test_bytes_past_an_unfinished_output_are_cut_off(cli, stopped, plain_result, name):
    words, output = stopped(name)
    with (checkpoint_of(output) / "output-0").open("ab") as file:
        file.write(bytes(10_000_000))
    assert cli(*words).json["resumed"]
    assert_same_result(name, result_at(output), plain_result(name, "cpu"))


def test_a_later_version_is_refused(cli, stopped):
    words, output = stopped("sirt")
    index = checkpoint_of(output) / "index"
    text = index.read_text().rpartition("end ")[0].replace("checkpoint 1", "checkpoint 2")
    index.write_text(f"{text}end {zlib.crc32(text.encode())}\n")
    assert "has version 2, and this anysize reads version 1" in cli(*words).err


@pytest.mark.parametrize("method", ITERATIVE)
def test_every_iterative_method_goes_on(tmp_path, device, method):
    geometry, _, projections = exact(scan_of(12, 8))
    how = {"method": method, "iterations": 5, "device": device}
    how |= {"order": "random"} if "blocksize" in ct.methods[method] else {}
    how |= {"nesterov": 1, "lmbda_red": 0.9} if method == "sart" else {}
    seen = []

    def stop_at_4(iteration, _):
        seen.append(iteration)
        if len(seen) == 4:
            raise KeyboardInterrupt

    def run(resume):
        with Checkpoint(tmp_path / "saved", resume=resume, seconds=0) as saved:
            return ct.reconstruct(
                projections, geometry, **how, callback=stop_at_4, checkpoint=saved
            )

    with pytest.raises(KeyboardInterrupt):
        run(False)
    found, expected = run(True), ct.reconstruct(projections, geometry, **how)
    assert seen == [1, 2, 3, 4, 4, 5]
    assert np.linalg.norm(found - expected) <= 1e-5 * np.linalg.norm(expected)
    assert not list(tmp_path.iterdir())


def test_calls_in_memory_share_a_checkpoint(tmp_path, failing, device):
    a = sp.random_array((300, 300), density=0.03, format="csr", rng=1)
    x = np.random.default_rng(1).random((300, 40))

    def program(saved):
        job = {"checkpoint": saved, "device": device}
        return sparse.multiply(a, a, **job), dense.multiply(x, x.T, **job)

    with failing("launch", NEVER) as seen, Checkpoint(tmp_path / "saved", seconds=0) as saved:
        program(saved)
    with (
        pytest.raises(DeviceFault),
        failing("launch", seen.count - 2),
        Checkpoint(tmp_path / "saved", seconds=0) as saved,
    ):
        program(saved)
    with failing("launch", NEVER) as rest, Checkpoint(tmp_path / "saved", resume=True) as saved:
        c, gram = program(saved)
    assert rest.count < seen.count / 4
    np.testing.assert_allclose(c.toarray(), (a @ a).toarray(), rtol=1e-12)
    np.testing.assert_allclose(gram, x @ x.T, rtol=1e-12)


@pytest.mark.parametrize("shape", [(900, 12), (12, 900)])
@pytest.mark.parametrize("share", [0.3, 0.8])
def test_a_pca_goes_on_within_a_pass(tmp_path, failing, device, shape, share):
    x = np.random.default_rng(1).random(shape) + 50

    def run(resume):
        with Checkpoint(tmp_path / "saved", resume=resume, seconds=0) as saved:
            return dense.pca(x, 3, checkpoint=saved, device=device)

    with failing("launch", NEVER) as seen:
        run(False)
    with pytest.raises(DeviceFault), failing("launch", int(share * seen.count)):
        run(False)
    with failing("launch", NEVER) as rest:
        found = run(True)
    assert rest.count < (1.1 - share) * seen.count
    _, values, vectors = np.linalg.svd(x - x.mean(axis=0), full_matrices=False)
    np.testing.assert_allclose(found.explained_variance, values[:3] ** 2 / (len(x) - 1), 1e-10)
    np.testing.assert_allclose(abs(found.components), abs(vectors[:3]), atol=1e-9)


def test_progress_outlasts_a_failure_to_publish(tmp_path):
    x, output = np.random.default_rng(1).random((64, 8)), tmp_path / "c.npy"

    def run(resume, progress=None):
        with Checkpoint(tmp_path / "saved", resume=resume, seconds=0) as saved:
            dense.multiply(x, x.T, output, checkpoint=saved, progress=progress)
        return saved

    with pytest.raises(DeviceFault):
        run(False, lambda *_: output.mkdir(exist_ok=True))
    output.rmdir()
    assert run(True).resumed
    np.testing.assert_allclose(np.load(output), x @ x.T)


def test_a_checkpoint_on_another_disk_than_the_output_is_refused_first(tmp_path, failing):
    a = sp.eye_array(50, format="csr")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as other:
        if Path(other).stat().st_dev == tmp_path.stat().st_dev:
            pytest.skip("there is only one file system")
        for multiply, x, name in (
            (sparse.multiply, a, "c.npz"),
            (dense.multiply, a.toarray(), "c.npy"),
        ):
            with failing("launch", 0), pytest.raises(InvalidInput, match="on another disk than"):
                multiply(x, x, out=tmp_path / name, checkpoint=Checkpoint(Path(other, "a/b")))


@pytest.mark.parametrize("name", ["index", "part-00000", "output-1"])
def test_a_folder_of_other_files_with_a_checkpoints_names_is_refused(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InvalidInput, match=f"would replace its file '{name}'"):
        Checkpoint(tmp_path)


def test_a_checkpoint_ends_with_its_block(tmp_path):
    a = sp.eye_array(50, format="csr")
    with Checkpoint(tmp_path / "saved", seconds=0) as saved:
        product = sparse.Product(a, a, checkpoint=saved)
    assert product(2 * a, a).sum() == 100
    assert not list(tmp_path.iterdir())
    with pytest.raises(InvalidInput, match="Make a new one"), saved:
        pass


def test_a_refusal_for_disk_names_an_earlier_checkpoint(cli, stopped, failing):
    words, output = stopped("dense")
    with failing("write", 0):
        assert f"{checkpoint_of(output)}' holds earlier work" in cli(*words).err


def test_a_full_disk_costs_a_checkpoint_and_not_the_job(tmp_path, failing):
    x = np.random.default_rng(1).random((64, 8))
    with failing("write", 0, NEVER), Checkpoint(tmp_path / "saved", seconds=0) as saved:
        np.testing.assert_allclose(dense.multiply(x, x.T, checkpoint=saved), x @ x.T)
    assert saved.skipped > saved.saves == 0
    assert not list(tmp_path.iterdir())


def test_a_checkpoint_belongs_to_one_job_and_removes_only_its_own(tmp_path):
    x = np.ones((64, 8))
    (tmp_path / "notes.txt").write_text("mine")
    second = Checkpoint(tmp_path, seconds=0)
    with Checkpoint(tmp_path, seconds=0) as first:
        dense.multiply(x, x.T, checkpoint=first)
        for resume in True, False:
            with pytest.raises(InvalidInput, match="Another job is using"):
                Checkpoint(tmp_path, resume=resume)
        with second:
            dense.multiply(x.T, x, checkpoint=second)
        assert second.skipped > second.saves == 0
        assert (tmp_path / "index").exists()
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_bad_settings_are_named(cli, small_inputs, tmp_path):
    words, output = command("dense", small_inputs, tmp_path, "cpu")
    for seconds in "-1", "nan":
        assert cli(*words, "--checkpoint-seconds", seconds).code == 2
    checkpoint_of(output).write_text("a file")
    assert "is a file, where the job's checkpoints go" in cli(*words).err
    with pytest.raises(InvalidInput, match=r"Give an anysize\.Checkpoint"):
        anysize.dense.multiply(np.eye(2), np.eye(2), checkpoint="folder")
