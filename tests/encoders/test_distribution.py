"""Ray and torchrun, for real, with two workers on loopback."""

import json
import os
import shutil
import socket
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from reelkeep import BackboneError
from reelkeep.cli.app import with_ray_address
from reelkeep.data.clips import Clip
from reelkeep.encoders.cluster_workers import Ledger, Worker, unpack
from reelkeep.encoders.views import View
from reelkeep.model.folder import ModelFolder
from reelkeep.research.contract import Clips
from support.odd_videos import truncate
from support.samples import INSIDE, as_flags, spec_of, write_classes, write_recording, write_splits

# The first two workers to get halfway through a second block are killed there. Each leaves a note
# of the cluster's processes.
KILLED_WORKERS = """
import os, signal, sys
from contextlib import suppress
from reelkeep.cli.main import main
from reelkeep.encoders import cluster

notes, driver = sys.argv[1], os.getpid()

def die(note):
    import psutil  # Ray brings it.

    for child in psutil.Process(driver).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            print(*child.cmdline(), file=note, flush=True)
    os.kill(os.getpid(), signal.SIGKILL)

class Mortal(cluster.Worker):
    clips = 0

    def __call__(self, block):
        for row in super().__call__(block):
            yield row
            self.clips += 1
            for name in ("first", "second") if self.clips == 12 else ():
                with suppress(FileExistsError):
                    die(open(os.path.join(notes, name), "x"))

cluster.Worker = Mortal
main(sys.argv[2:])
"""
# Each rank runs the commands one after another, which saves starting torch for each.
RANK = """
import json, sys, weakref
from torch import distributed
from reelkeep.cli.main import main
from reelkeep.core.ranks import under_torchrun

with under_torchrun("cpu"):
    group = weakref.ref(distributed.group.WORLD)
    for command in json.loads(sys.argv[1]):
        try:
            main([word.replace("RANK", str(distributed.get_rank())) for word in command])
        except SystemExit as stop:
            assert bool(stop.code) == any("RANK" in word for word in command)
        distributed.barrier()
assert group() is None, "The group lives on, and its threads may abort the process as it ends."
"""
# The last of the exit handlers says whether the process group is gone.
WATCH = """
import atexit, os, sys, weakref
from torch import distributed
from reelkeep.cli.main import main
from reelkeep.core.ranks import under_torchrun

def init_and_watch(*given, init=distributed.init_process_group, **named):
    global group
    init(*given, **named)
    group = weakref.ref(distributed.group.WORLD)

distributed.init_process_group = init_and_watch
atexit.register(lambda: os.write(1, b"held " if group() else b"freed "))
"""
# Python keeps the traceback of an uncaught error, whose frames hold the group.
CRASH = """
def train(held):
    raise KeyError("unforeseen")

with under_torchrun("cpu"):
    train(distributed.group.WORLD)
"""
PLAIN = {"frames": 2, "clips_at_once": 1, "views": 1, "batch_size": 5, "epochs": 2}
# Unlike Adam's, SGD's update shows a gradient of the wrong size.
PLAIN |= {"optimiser": "sgd", "learning_rate": 0.05}
SETTINGS = {
    "pivot": INSIDE | PLAIN | {"prompt_rate": 0.05},
    "l2p": PLAIN | {"exemplars": 1},
    "finetune": PLAIN | {"adapter": True},
}
ON_RESNET = {"frames": 2, "clips_at_once": 1, "norm_clips": 1, "batch_size": 5, "epochs": 2}
SETTINGS |= {"tcd": ON_RESNET | {"balancing_epochs": 1}, "tsn-icarl": ON_RESNET}
SETTINGS["stsp"] = ON_RESNET


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("clips --ray", "clips --ray=local"),
        ("--ray clips --out f", "--ray=local clips --out f"),
        ("--ray head:6379 clips", "--ray head:6379 clips"),
        ("clips --ray auto", "clips --ray auto"),
    ],
)
def test_the_address_after_ray_may_be_left_out(given, meant):
    assert with_ray_address(given.split()) == meant.split()


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("127.0.0.1:{}", "refused"),
        ("ray://127.0.0.1:{}", "Ray Client"),
        ("127.0.0.1:9{}", "no port"),
    ],
)
def test_an_address_without_a_cluster_is_refused(address, cause, cli, tiny, tmp_path):
    pytest.importorskip("ray")
    clips = Clips(tmp_path, tiny).write({"a": 1}, 0)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        flags = ["--out", tmp_path / "f.npz", "--ray", address.format(deaf.getsockname()[1])]
        said = cli("extract", clips, "--backbone", tiny, *flags, code=2).err
    assert "Ray cannot be reached" in said and cause in said


@pytest.mark.slow
def test_ray_gives_one_processs_features_though_its_workers_are_killed(
    cli, tiny, tmp_path, cache_folder
):
    pytest.importorskip("ray")
    clips = Clips(tmp_path, tiny).write({"a": 32, "b": 32}, 0)
    (clips / "a/bad.mp4").write_text("no video")
    command = ["extract", clips, "--backbone", tiny, "--speed", "int8", "--skip-bad"]
    cli(*command, "--out", tmp_path / "one.npz")
    shutil.rmtree(cache_folder / "features")

    command += ["--out", tmp_path / "ray.npz", "--ray", "--workers", 2]
    (notes := tmp_path / "notes").mkdir()
    script = [sys.executable, "-c", KILLED_WORKERS, notes, *map(str, command)]
    run = subprocess.run(script, capture_output=True, text=True, timeout=600)
    said = run.stderr
    assert run.returncode == 0, said
    assert "2 Ray workers" in said and "bad.mp4: not a video" in said
    for processes in ((notes / name).read_text() for name in ("first", "second")):
        # The dashboard would ask the clouds' metadata services where it runs.
        assert "raylet" in processes and "dashboard.py" not in processes
    assert "Warning: `" not in said and "core_worker" not in said
    one, many = np.load(tmp_path / "one.npz"), np.load(tmp_path / "ray.npz")
    assert all(np.array_equal(one[key], many[key]) for key in ("features", "ids", "spec"))


class Here:
    """Stands for a Ray actor's handle."""

    def __init__(self, actor):
        self.actor = actor

    def __getattr__(self, name):
        return SimpleNamespace(remote=getattr(self.actor, name))


@pytest.mark.parametrize(
    ("name", "tries", "cause"),
    [("gone.mp4", 1, "cannot see .*gone.mp4"), ("0.mp4", 5, "4 workers have died on .*0.mp4")],
)
def test_a_worker_names_what_stops_it(name, tries, cause, tiny, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", SimpleNamespace(get=lambda value: value))
    spec, clip = spec_of(tiny, "squash", 2), write_classes(tmp_path, ["red"]) / "red" / name
    worker = Worker(spec, "cpu", 1, Here(Ledger([(Clip(clip), View())], 8, None)))
    *fine, last = (row for _ in range(tries) for row in worker({"start": 0}))
    assert all(unpack(row, spec)[1].streams[0].shape == spec.shape for row in fine)
    with pytest.raises(BackboneError, match=f"worker on {socket.gethostname()} failed: .*{cause}"):
        unpack(last, spec)


def run_two_ranks(folder, script, *arguments):
    (folder / "rank.py").write_text(script)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    loopback = os.environ | {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    command = [*torchrun, folder / "rank.py", *map(str, arguments)]
    return subprocess.run(command, env=loopback, capture_output=True, text=True)


@pytest.mark.slow
def test_two_ranks_make_the_updates_of_one_process(cli, tiny, tiny_resnet, tmp_path):
    clips = Clips(tmp_path, tiny)
    tasks = clips.write({"a": 3, "b": 2}, 0), clips.write({"c": 1}, 1)
    data = write_splits(clips, "abcd")

    def commands(name):
        for method, settings in SETTINGS.items():
            backbone = tiny_resnet if "norm_clips" in settings else tiny
            flags = ["--method", method, "--backbone", backbone, "--no-cache", *as_flags(settings)]
            yield from (["learn", tmp_path / name / method, task, *flags] for task in tasks)
        flags = ["--method", "coda-prompt", "--backbone", tiny, "--no-report", *as_flags(PLAIN)]
        yield ["bench", data, "--increment", 2, "--out", tmp_path / name / "bench", *flags]
        yield [
            "extract",
            tmp_path / "cut",
            "--out",
            tmp_path / name / "f.npz",
            *flags[2:4],
            "--no-cache",
        ]

    # The second clip is rank 1's to encode.
    write_classes(tmp_path / "cut", ["red"], [0])
    truncate(write_recording(tmp_path / "cut/red/1.mkv", {"red": 6}), 0.5)
    for number, task in enumerate(tasks):
        shutil.copytree(task, tmp_path / f"copy{number}")
    stale = ["learn", tmp_path / "stale", tmp_path / "copyRANK", "--backbone", tiny]

    for command in commands("one"):
        cli(*command)
    given = json.dumps([list(map(str, command)) for command in [*commands("two"), stale]])
    run = run_two_ranks(tmp_path, RANK, given)
    assert run.returncode == 0, run.stderr
    assert run.stdout.count("Learned 5 clips") == len(SETTINGS)
    assert run.stdout.count("Wrote 2 clips") == run.stderr.count("1.mkv: cut short") == 1
    assert "differ in their clips" in run.stderr and "FutureWarning" not in run.stderr
    np.testing.assert_array_equal(
        *(np.load(tmp_path / n / "f.npz")["features"] for n in ("one", "two"))
    )

    for method in SETTINGS:
        one, two = (ModelFolder(tmp_path / name / method).load()[0] for name in ("one", "two"))
        assert one.state.keys() == two.state.keys()
        for part, arrays in one.state.items():
            for name, values in arrays.items():
                rounding = max(1e-6 * np.abs(values).max(initial=0), 1e-4)  # Covariances are large.
                np.testing.assert_allclose(two.state[part][name], values, 0, rounding, err_msg=name)
    one, two = (
        json.loads((tmp_path / n / "bench/results.json").read_text()) for n in ("one", "two")
    )
    assert one["runs"][0]["confusions"] == two["runs"][0]["confusions"]


@pytest.mark.slow
def test_ranks_that_fail_say_why_and_free_their_group(tiny, tmp_path):
    clips = Clips(tmp_path, tiny).write({"a": 3, "b": 2}, 0)
    wild = as_flags(SETTINGS["l2p"] | {"learning_rate": 1e38})
    command = ["learn", tmp_path / "model", clips, "--method", "l2p", "--backbone", tiny, *wild]
    run = run_two_ranks(tmp_path, WATCH + "main(sys.argv[1:])", *command)
    assert run.returncode and "training diverged" in run.stderr, run.stderr
    # torchrun may stop the second rank as soon as the first has ended.
    assert set(run.stdout.split()) == {"freed"}, run.stderr


@pytest.mark.slow
def test_ranks_that_crash_free_their_group(tmp_path):
    run = run_two_ranks(tmp_path, WATCH + CRASH)
    assert run.returncode and "KeyError: 'unforeseen'" in run.stderr, run.stderr
    assert set(run.stdout.split()) == {"freed"}, run.stderr


def test_a_ray_whose_dashboard_cannot_be_stopped_is_never_started(cli, tiny, tmp_path, monkeypatch):
    ray = pytest.importorskip("ray")
    monkeypatch.delattr("ray._private.node.Node.start_api_server")
    monkeypatch.setattr(ray, "init", lambda *_, **__: pytest.fail("Ray was started."))
    clips = Clips(tmp_path, tiny).write({"a": 1}, 0)
    flags = ["--backbone", tiny, "--out", tmp_path / "f.npz", "--ray"]
    said = cli("extract", clips, *flags, code=2).err
    assert f"Ray {ray.__version__} is not supported" in said and "cannot be reached" not in said
