"""Running a command again and again, and killing it at each step of what it writes."""

import shutil
import signal
import subprocess
import sys

# For each line of "folder step", a fork runs the command in argv in that folder, with the cache
# there too, and dies at that step of what it writes. Its exit code is the answer.
RUN_AND_DIE = """
import os, signal, sys
import reelkeep.model.forget, reelkeep.model.learn
from reelkeep.cli.main import main
def hook(event, arguments):
    global left
    writes = event in ("os.rename", "os.remove", "os.rmdir") or event == "open" and arguments[2] & 3
    if writes and os.path.abspath(str(arguments[0])).startswith(target):
        left -= 1
        if not left:
            os.kill(os.getpid(), signal.SIGKILL)
for line in sys.stdin:
    target, step = line.rsplit(maxsplit=1)
    left = int(step)
    if not os.fork():
        os.dup2(2, 1)
        os.chdir(target)
        os.environ["REELKEEP_CACHE"] = target + "/cache"
        sys.addaudithook(hook)
        try:
            main(sys.argv[1:])
        except SystemExit as exit:
            os._exit(exit.code or 0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


def killed_at_each_step(folder, command):
    """Return copies of the folder's `model` and `cache` after each kill, and after a whole run."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    copies, code = [], -signal.SIGKILL
    with subprocess.Popen([sys.executable, "-c", RUN_AND_DIE, *command], **pipes) as runner:
        while code == -signal.SIGKILL:
            copies.append(folder / f"step {len(copies)}")
            for name in "model", "cache":
                if (folder / name).exists():
                    shutil.copytree(folder / name, copies[-1] / name)
            print(copies[-1], len(copies), file=runner.stdin, flush=True)
            code = int(runner.stdout.readline())
    assert code == 0
    return copies
