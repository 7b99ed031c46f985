"""A flag that is given twice is joined or refused, and never dropped."""

import re

import pytest
from typer.core import TyperOption
from typer.main import get_command

from reelkeep.cli.app import app
from reelkeep.core.errors import SettingsError
from support.samples import write_split_features


def commands(command):
    yield command
    for each in getattr(command, "commands", {}).values():
        yield from commands(each)


def two_uses(command, option):
    """Return two ways to give an option, which ask for different things."""
    flag = option.opts[0]
    if option.is_flag:
        return [flag], [option.secondary_opts[0]]
    usage = command.get_help(command.context_class(command))
    choices = re.search(rf"{flag} [\[<](\w+)\|(\w+)", usage)
    first, second = choices.groups() if choices else "12"
    return [flag, first], [f"{flag}={second}"]


def parsed(command, option, flags):
    required = [each for each in command.params if each.required and each is not option]
    needed = [f"{each.opts[0]}=x" if isinstance(each, TyperOption) else "x" for each in required]
    return command.make_context(command.name, [*needed, *flags]).params[option.name]


def test_no_option_of_any_command_drops_a_value():
    walked = set()
    for command in commands(get_command(app)):
        for option in (each for each in command.params if isinstance(each, TyperOption)):
            if option.is_flag and not option.secondary_opts:
                continue  # It can say only one thing.
            first, second = two_uses(command, option)
            if option.multiple:
                both = [*parsed(command, option, first), *parsed(command, option, second)]
                assert list(parsed(command, option, first + second)) == both
            else:
                assert parsed(command, option, first * 2) == parsed(command, option, first)
                with pytest.raises(SettingsError, match=f"^{first[0]} "):
                    parsed(command, option, first + second)
            walked.add(f"{command.name} {first[0]}")
    assert walked >= {"bench --method", "learn --speed", "watch --reject", "serve --token"}


def test_a_bench_runs_every_method_and_seed_that_it_is_given(cli, tmp_path):
    data = write_split_features(tmp_path / "f.npz", list("ab"))
    command = ["bench", data, "--increment", 2, "--out", tmp_path / "out", "--no-report", "--json"]
    command += ["--method", "gist", "--method", "finetune,gist", "--seeds", "1,2", "--seeds", 3]
    runs = cli(*command, "--set", "epochs=1", "--set", "epochs=1").json["runs"]
    expected = [(method, seed) for method in ("finetune", "gist") for seed in (1, 2, 3)]
    assert sorted((run["method"], run["seed"]) for run in runs) == expected


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("learn m d --backbone clip --backbone vit", "--backbone is given more than once"),
        ("learn m d --keep-features --no-keep-features", "--keep-features and --no-keep-features"),
        ("learn m d --set learning-rate=1 --set learning_rate=2", "=1 and --set learning_rate=2"),
        ("learn m d --speed int8 --set speed=exact", "--speed int8 and --set speed=exact"),
        ("check d --set region=none --region 0,0,1,1", "--region 0,0,1,1 and --set region=none"),
        ("predict m d --no-reject --reject-rate 1", "--reject-rate and --no-reject"),
        ("evaluate m d --no-reject --reject-rate 1", "--reject-rate and --no-reject"),
        ("watch m d --no-reject --reject-rate 1", "--reject-rate and --no-reject"),
        ("serve m --token secret --token other-secret", "--token is given more than once"),
    ],
)
def test_a_contradiction_exits_with_2_and_names_the_flag(
    cli, command, message, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    result = cli(*command.split(), code=2)
    assert message in result.err and "secret" not in result.err
    assert not list(tmp_path.iterdir())
