"""The commands of `reelkeep`, and how their flags, messages and errors are handled."""

import io
import logging
import re
import sys
from collections.abc import Iterator, Mapping
from copy import copy
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from reelkeep.cli.options import COMMAND_LINE
from reelkeep.core import VERSION
from reelkeep.core.errors import ReelkeepError, SettingsError
from reelkeep.core.ranks import rank
from reelkeep.core.text import printable, without_passwords

COMMANDS = {
    "demo": "reelkeep.cli.learn:demo",
    "learn": "reelkeep.cli.learn:learn",
    "calibrate": "reelkeep.cli.learn:calibrate",
    "predict": "reelkeep.cli.predict:predict",
    "watch": "reelkeep.cli.watch:watch",
    "run": "reelkeep.cli.watch:run",
    "evaluate": "reelkeep.cli.evaluate:evaluate",
    "tune": "reelkeep.cli.evaluate:tune",
    "info": "reelkeep.cli.models:info",
    "clips": "reelkeep.cli.corrections:clips",
    "undo": "reelkeep.cli.corrections:undo",
    "forget": "reelkeep.cli.corrections:forget",
    "rename": "reelkeep.cli.corrections:rename",
    "merge": "reelkeep.cli.models:merge",
    "push": "reelkeep.cli.models:push",
    "pull": "reelkeep.cli.models:pull",
    "serve": "reelkeep.cli.models:serve",
    "export": "reelkeep.cli.models:export",
    "check": "reelkeep.cli.data:check",
    "extract": "reelkeep.cli.data:extract",
    "bench": "reelkeep.research.cli:bench",
    "report": "reelkeep.research.cli:report",
    "cache": "reelkeep.cli.data:cache_app",
}
RESEARCH = "reelkeep.research"  # It may be absent, and then so are its commands.
RAY = "--ray"
ADDRESS = re.compile(r"local|auto|ray://.+|[^/\\]+:\d+")
QUOTES_ARGUMENT = re.compile("extra argument|No such option|://|@")
OUT_OF_MEMORY = "The memory ran out. Free some, or give fewer or narrower features at a time."


def run(arguments: list[str]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Results in a file or pipe are UTF-8 in every locale. A terminal keeps its own encoding.
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    log, messages = logging.getLogger("reelkeep"), _Messages()
    log.addHandler(messages)
    log.setLevel(logging.INFO)
    try:
        app(with_ray_address(arguments), prog_name="reelkeep")
    except ReelkeepError as error:
        _fail(COMMAND_LINE.error(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}." if error.filename else f"{error}.")
    except ModuleNotFoundError as error:
        if not _is_dependency(package := (error.name or "").partition(".")[0]):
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
        log.removeHandler(messages)


def with_ray_address(arguments: list[str]) -> list[str]:
    """Typer has no option whose value may be left out, so a bare --ray gets its default here."""
    following = [*arguments[1:], ""]
    return [
        f"{RAY}=local" if argument == RAY and not ADDRESS.fullmatch(after) else argument
        for argument, after in zip(arguments, following, strict=False)
    ]


class _StrictCommand(TyperCommand):
    """Refuses different values for an option that holds one. Typer would keep only the last."""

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


class _LazyCommands(Mapping[str, Any]):
    """Imports a command's module only when that command is asked for."""

    def __init__(self) -> None:
        self._places = {
            name: place
            for name, place in COMMANDS.items()
            if not place.startswith(RESEARCH) or find_spec(RESEARCH)
        }

    def __len__(self) -> int:
        return len(self._places)

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __getitem__(self, name: str) -> Any:
        command = resolve_name(self._places[name])
        if isinstance(command, typer.Typer):
            return typer.main.get_command(command)
        alone = typer.Typer(add_completion=False, rich_markup_mode=None)
        alone.command(cls=_StrictCommand)(command)
        return typer.main.get_command(alone)


class _Commands(TyperGroup):
    def __init__(self, **options: Any) -> None:
        options["commands"] = _LazyCommands()
        super().__init__(**options)

    def invoke(self, ctx: Any) -> Any:
        """A usage error quotes the argument, which may be an address or a piece of its password."""
        has_address = any(re.search("://|@", argument) for argument in ctx.args)
        try:
            return super().invoke(ctx)
        except Exception as error:  # Typer exports no class for all usage errors.
            if has_address and QUOTES_ARGUMENT.search(str(vars(error).get("message", ""))):
                raise SettingsError(
                    "An argument does not fit, and is not shown, since it may hold a password.",
                    f"Put an address in quotes, and see reelkeep {ctx.invoked_subcommand} --help.",
                ) from None
            raise


app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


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


def _is_dependency(package: str) -> bool:
    from importlib.metadata import requires

    always = (line for line in requires("reelkeep") or () if "extra ==" not in line)
    return package in (re.split("[<>=]", line)[0].replace("-", "_") for line in always)


def _fail(message: str) -> None:
    # One write keeps the message whole, since ranks share the stream.
    sys.stderr.write("Error: " + printable(without_passwords(message), keep="\n") + "\n")
    sys.exit(2)
