"""The entry point. It imports next to nothing, so that Ctrl-C is handled from the start."""

import os
import signal
import sys
import threading

INTERRUPTED = 130
# By default, torch's and NumPy's idle threads spin. Beside a busy program, they then take the cores
# from the threads that they wait for. These are read once, when the libraries load.
SHORT_SPINNING = {"GOMP_SPINCOUNT": "1000", "KMP_BLOCKTIME": "0", "OPENBLAS_THREAD_TIMEOUT": "16"}


def main(arguments: list[str] | None = None) -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    if "OMP_WAIT_POLICY" not in os.environ:  # The user's own choice wins.
        for name, value in SHORT_SPINNING.items():
            os.environ.setdefault(name, value)
    interrupted = threading.Event()

    def interrupt(*_: object) -> None:
        interrupted.set()
        raise KeyboardInterrupt

    ours = threading.current_thread() is threading.main_thread()
    if ours := ours and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, interrupt)
    try:
        from reelkeep.cli.app import run

        run(sys.argv[1:] if arguments is None else arguments)
    except BaseException:
        # A library that is being imported may turn the interrupt into an error of any type.
        if not interrupted.is_set():
            raise
        sys.stderr.write("Interrupted.\n")
        sys.exit(INTERRUPTED)
    finally:
        if ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)
