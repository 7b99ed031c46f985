"""The commands of `reelkeep`, and how their messages and errors are shown."""

import io
import logging
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from reelkeep.cli import (
    bench,
    cache,
    check,
    corrections,
    demo,
    evaluate,
    export,
    extract,
    info,
    learn,
    merge,
    predict,
    report,
    serve,
    sharing,
    watch,
)
from reelkeep.cli.repeated_flags import StrictCommand
from reelkeep.core.errors import ReelkeepError
from reelkeep.core.ranks import rank
from reelkeep.core.text import printable, without_passwords
from reelkeep.core.version import VERSION

OUT_OF_MEMORY = "The memory ran out. Free some, or give fewer or narrower features at a time."
NOT_IN_LIGHT_INSTALL = (
    "huggingface_hub",
    "jinja2",
    "matplotlib",
    "onnxscript",
    "tokenizers",
    "torch",
    "transformers",
)


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        """A usage error quotes the argument, which may be a camera's URL in the wrong place."""
        try:
            return super().invoke(ctx)
        except Exception as error:  # Typer exports no class for all usage errors.
            if isinstance(message := vars(error).get("message"), str):
                vars(error)["message"] = without_passwords(message)
            raise


app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    demo.demo,
    learn.learn,
    predict.predict,
    watch.watch,
    evaluate.evaluate,
    info.info,
    corrections.clips,
    corrections.undo,
    corrections.forget,
    corrections.rename,
    merge.merge,
    sharing.push,
    sharing.pull,
    serve.serve,
    export.export,
    check.check,
    extract.extract,
    bench.bench,
    report.report,
):
    app.command(cls=StrictCommand)(command)
app.add_typer(cache.app, name="cache")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"reelkeep {VERSION}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Teach a video classifier new actions, task after task, without keeping the old videos."""


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if rank():  # Only rank 0 prints.
            return
        # sys.stderr is looked up each time: a progress bar redirects it to print above itself.
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        print(
            prefix + printable(without_passwords(record.getMessage())), file=sys.stderr, flush=True
        )


_MESSAGES = _Messages()


def run(arguments: list[str]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Results in a file or pipe are UTF-8 in every locale. A terminal keeps its own encoding.
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    log = logging.getLogger("reelkeep")
    log.addHandler(_MESSAGES)
    log.setLevel(logging.INFO)
    try:
        app(extract.with_ray_address(arguments), prog_name="reelkeep")
    except ReelkeepError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}." if error.filename else f"{error}.")
    except ModuleNotFoundError as error:
        if (package := (error.name or "").partition(".")[0]) not in NOT_IN_LIGHT_INSTALL:
            raise
        _fail(
            f"This needs {package}, which is not installed. The light install runs predict and "
            "watch on an export. For the rest: pip install reelkeep"
        )
    except MemoryError:
        _fail(OUT_OF_MEMORY)
    except RuntimeError as error:
        if "DefaultCPUAllocator" in str(error):  # torch has no error type for this.
            _fail(OUT_OF_MEMORY)
        if not isinstance(error, getattr(sys.modules.get("torch"), "OutOfMemoryError", ())):
            raise
        _fail(
            "The GPU ran out of memory. Free some, or use --device cpu. Training inside the "
            "encoder needs less with --set clips_at_once=1."
        )
    finally:
        log.removeHandler(_MESSAGES)


def _fail(message: str) -> None:
    # One write keeps the message whole, since ranks share the stream.
    sys.stderr.write("Error: " + printable(without_passwords(message), keep="\n") + "\n")
    sys.exit(2)
