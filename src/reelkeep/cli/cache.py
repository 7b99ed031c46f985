import typer

from reelkeep.cli import options
from reelkeep.cli.output import print_json
from reelkeep.core.errors import SettingsError
from reelkeep.core.text import byte_size, counted, printable

app = typer.Typer(rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def cache(context: typer.Context, as_json: options.Json = False) -> None:
    """Show or clear the feature cache, which keeps clips' features after their videos are gone."""
    if context.invoked_subcommand is None:
        info(as_json)
    elif as_json:
        raise SettingsError("--json goes last, as in `reelkeep cache info --json`.")


@app.command()
def info(as_json: options.Json = False) -> None:
    """Show where the cache is and how much it holds."""
    from reelkeep.features.cache import FeatureCache, cache_folder

    folder = cache_folder()
    entries, size = FeatureCache(folder).usage()
    if as_json:
        print_json({"folder": str(folder), "entries": entries, "bytes": size})
    else:
        print(printable(f"{folder}: {counted(entries, 'encoded clip')}, {byte_size(size)}."))


@app.command()
def clear() -> None:
    """Delete cached features, adapters and unfinished training. Models do not need them."""
    from reelkeep.features.cache import FeatureCache, cache_folder

    features = FeatureCache(cache_folder())
    entries, size = features.usage()
    features.clear()
    print(f"Deleted {counted(entries, 'encoded clip')}, {byte_size(size)}.")
