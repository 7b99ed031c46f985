"""The commands of `reelkeep`, and how their flags, messages and errors are handled."""

import io
import logging
import sys
from copy import copy
from pkgutil import resolve_name
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from reelkeep.cli import corrections, evaluate, learn, predict
from reelkeep.cli.data import cache_app, check, extract, with_ray_address
from reelkeep.cli.learn import demo
from reelkeep.cli.models import export, info, merge, pull, push, serve
from reelkeep.cli.options import COMMAND_LINE
from reelkeep.cli.predict import watch
from reelkeep.core.errors import ReelkeepError, SettingsError
from reelkeep.core.ranks import rank
from reelkeep.core.text import printable, without_passwords
from reelkeep.core.version import VERSION
from reelkeep.model.registry import RESEARCH, has_research

# What becomes of a flag that is given twice. Typer alone would keep only the last value.
# An option that is declared as a list collects all its values. Any other must not be given two.


class StrictCommand(TyperCommand):
    """A command that refuses different values for an option that holds one."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        rest = super().parse_args(ctx, list(args))  # Help and usage errors come first.
        given = self._all_values(ctx, args)
        for option in self.params:
            single = isinstance(option, TyperOption) and not option.multiple
            if single and len(set(given.get(option.name, ()))) > 1:
                raise SettingsError(_contradiction(option.opts[0], option.secondary_opts))
        return rest

    def _all_values(self, context: Any, arguments: list[str]) -> Any:
        """Parse the arguments as if every option were a list."""
        collecting = copy(self)
        collecting.params = list(map(copy, self.params))
        for parameter in collecting.params:
            parameter.multiple = True
        return collecting.make_parser(context).parse_args(list(arguments))[0]


def _contradiction(flag: str, opposites: list[str]) -> str:
    """The values are not shown, since they may be tokens."""
    if opposites:
        return f"{flag} and {opposites[0]} contradict each other. Leave one of them out."
    return f"{flag} is given more than once, with different values. It takes only one."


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


RESEARCH_COMMANDS = "bench", "report"


class _Commands(TyperGroup):
    """The research wing's commands are imported only when they are asked for."""

    def list_commands(self, ctx: Any) -> list[str]:
        return [*super().list_commands(ctx), *(RESEARCH_COMMANDS if has_research() else ())]

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in RESEARCH_COMMANDS or not has_research():
            return super().get_command(ctx, cmd_name)
        alone = typer.Typer(add_completion=False, rich_markup_mode=None)
        alone.command(cls=StrictCommand)(resolve_name(f"{RESEARCH}.cli:{cmd_name}"))
        return typer.main.get_command(alone)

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
    demo,
    learn.learn,
    predict.predict,
    watch,
    evaluate.evaluate,
    info,
    corrections.clips,
    corrections.undo,
    corrections.forget,
    corrections.rename,
    merge,
    push,
    pull,
    serve,
    export,
    check,
    extract,
):
    app.command(cls=StrictCommand)(command)
app.add_typer(cache_app, name="cache")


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
            prefix + printable(without_passwords(COMMAND_LINE.log_message(record))),
            file=sys.stderr,
            flush=True,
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
        app(with_ray_address(arguments), prog_name="reelkeep")
    except ReelkeepError as error:
        _fail(COMMAND_LINE.error(error))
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
