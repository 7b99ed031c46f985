"""Encoding on Ray Data, with an encoder for each worker."""

import logging
import os
import pkgutil
import socket
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import Any
from unittest import mock

from reelkeep.core.arrays import Arrays
from reelkeep.core.errors import BackboneError, Option, Remedy, SettingsError, import_extra
from reelkeep.core.spec import FeatureSpec
from reelkeep.core.text import counted
from reelkeep.encoders.cluster_workers import Ledger, Worker, unpack
from reelkeep.encoders.encoding import Encoded, Encoding, Work, reference_precision

log = logging.getLogger(__name__)

LOCAL = "local"
# What a worker that dies must do again. A GPU gets enough to fill its batches.
CLIPS_PER_BLOCK, CLIPS_PER_BLOCK_ON_GPU = 8, 128
CORES_PER_GPU = 8
HEAD_NODE = "node:__internal_head__"
CONNECT_SECONDS = 10
START_DASHBOARD = "ray._private.node.Node.start_api_server"


@dataclass(frozen=True)
class Cluster:
    """`address` is Ray's, or "local" to start one. `workers` is by default one per GPU or core."""

    address: str = LOCAL
    workers: int | None = None


@dataclass
class RayEncoding(Encoding):
    """Every worker must see the clips, and a backbone's folder, under the same paths."""

    cluster: Cluster
    spec: FeatureSpec
    device: str
    adapter: Arrays | None = None

    def precisions(self) -> list[str]:
        halves = ["bfloat16", "float16"] if self._may_use_gpus else []
        return [reference_precision(self.spec), *halves]

    def run(self, work: Sequence[Work]) -> Iterator[tuple[int, Encoded]]:
        work = [(replace(clip, path=clip.path.absolute()), view) for clip, view in work]
        with _connected(self.cluster) as ray:
            at_hand = ray.cluster_resources()
            cores, gpus = (
                int(at_hand.get("CPU", 1)),
                int(at_hand.get("GPU", 0)) * self._may_use_gpus,
            )
            workers = min(self.cluster.workers or gpus or cores, len(work))
            if workers > (gpus or cores):
                raise SettingsError(
                    f"The Ray cluster has room for {gpus or cores} workers, not {workers}."
                )
            threads = max(min(cores // gpus, CORES_PER_GPU), 1) if gpus else 1
            size = CLIPS_PER_BLOCK_ON_GPU if gpus else CLIPS_PER_BLOCK
            size = min(size, -(-len(work) // workers))
            starts = [{"start": start} for start in range(0, len(work), size)]
            log.info("Encoding on %s.", counted(workers, "Ray worker"))
            on_head = ray.remote(num_cpus=0, resources={HEAD_NODE: 0.001})
            ledger = on_head(Ledger).remote(work, size, self.adapter)
            blocks = ray.data.from_items(starts, override_num_blocks=len(starts)).flat_map(
                Worker,
                fn_constructor_args=(self.spec, "cuda" if gpus else "cpu", threads, ledger),
                compute=ray.data.ActorPoolStrategy(size=workers),
                num_cpus=threads,
                num_gpus=min(gpus, 1),
            )
            with _our_errors(ray):
                for row in blocks.iter_rows():
                    yield unpack(row, self.spec)

    @property
    def _may_use_gpus(self) -> bool:
        return self.spec.speed == "exact" and self.device != "cpu"


@contextmanager
def _connected(cluster: Cluster) -> Iterator[Any]:
    """Connect to Ray. A connection that the calling program has made is used as it is."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    # Else every run logs an error about the arguments that Ray Data gives its own actors.
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")
    if cluster.address == LOCAL:  # Despite its name, this makes Ray use loopback on any system.
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    ray = import_extra("ray", "ray", "Encoding on a cluster")
    context = import_extra("ray.data", "ray", "Encoding on a cluster").DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    if ray.is_initialized():
        yield ray
        return
    options = {"logging_level": logging.ERROR, "log_to_driver": False}
    try:
        if cluster.address == LOCAL:
            with _without_dashboard(ray):
                ray.init(LOCAL, num_cpus=cluster.workers, include_dashboard=False, **options)
        else:
            _require_listener(cluster.address)
            ray.init(cluster.address, **options)
    except SettingsError:
        raise
    except (OSError, ValueError, RuntimeError) as error:
        raise SettingsError(
            f"Ray cannot be reached at {cluster.address} ({error}).",
            "Start a cluster with `ray start --head`, and run this on one of its machines, with "
            "the head's HOST:PORT.",
        ) from None
    try:
        yield ray
    finally:
        ray.shutdown()


def _without_dashboard(ray: Any) -> AbstractContextManager[Any]:
    """Keep Ray from starting its dashboard process, which Ray Data does not need.

    It asks the clouds' metadata services where it runs, even with usage statistics off.
    """
    try:
        pkgutil.resolve_name(START_DASHBOARD)
    except (ImportError, AttributeError):
        raise SettingsError(
            f"Ray {ray.__version__} is not supported for a local cluster: reelkeep cannot keep "
            "this version from asking the clouds' metadata services.",
            Remedy(
                "Install another version of Ray, or start a cluster yourself and give {} its "
                "address.",
                Option("ray"),
            ),
        ) from None
    return mock.patch(START_DASHBOARD)


def _require_listener(address: str) -> None:
    """Check that the address answers, since Ray retries a wrong one for many minutes."""
    if address.startswith("ray://"):
        raise ValueError("Ray Data does not run through Ray Client")
    host, _, port = address.rpartition(":")
    if host:
        if not 0 < int(port) < 2**16:
            raise ValueError(f"{port} is no port")
        socket.create_connection((host.strip("[]"), int(port)), CONNECT_SECONDS).close()


@contextmanager
def _our_errors(ray: Any) -> Iterator[None]:
    """Report a worker that cannot start, with the cause from the traceback that Ray keeps."""
    try:
        yield
    except ray.exceptions.RayError as error:
        lines = str(error).strip().splitlines()
        cause = next((line for line in reversed(lines) if "Error: " in line), lines[0])
        raise BackboneError(
            f"A Ray worker failed: {cause}\n", "Each needs this version of reelkeep."
        ) from None
