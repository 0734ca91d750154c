"""The `plurule` command. Its verbs, options and help are read from the methods of `PluRule` that have `@verb`."""

import inspect
import io
import os
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, get_origin

import msgspec
from cyclopts import App, CycloptsError, Group, Parameter, Token

from plurule_spark import __version__
from plurule_spark.api import Date, ModelOrFunction, Names, Place, Places, PluRule, Task, Verb, verb
from plurule_spark.errors import plain_cause, require_extra

USAGE_ERROR = 2
TASK_GROUPS = {task: Group(task.value, sort_key=order) for order, task in enumerate(Task)}
ARGUMENTS = Group("Positional arguments", sort_key=0)
OPTIONS = Group("Options", sort_key=1)
COMMON_OPTIONS = Group("For every verb", sort_key=2)
OPTION_NAMES = {"as_json": "--json"}
PARENT_HELP = {"annotate": "Have people audit the labels."}


def as_typed(hint: Any, tokens: Sequence[Token]) -> str | list[str]:
    """Paths are declared as `Path` so that the shell completes them, and kept as text because they can be URIs."""
    values = [token.value for token in tokens]
    return values if get_origin(hint) is list else values[0]


def whole_number(_: Any, tokens: Sequence[Token]) -> int:
    """Left alone, cyclopts rounds 0.5 to 0."""
    return int(tokens[0].value)


def refuse_empty(_: Any, value: Any) -> None:
    """An unset shell variable gives an empty value, which must not pass for the default."""
    values = value if isinstance(value, list) else [value]
    if any(isinstance(one, str) and not one.strip() for one in values):
        raise ValueError("It must not be empty.")


# How the command reads each type of the API. Any other type is read as cyclopts reads it.
COMMAND_TYPES: dict[Any, Any] = {
    Place: Annotated[Path, Parameter(converter=as_typed)],
    Place | None: Annotated[Path | None, Parameter(converter=as_typed)],
    Places: Annotated[list[Path], Parameter(converter=as_typed, consume_multiple=(1, None), metavar="PATH...")],
    ModelOrFunction: str,
    ModelOrFunction | None: str | None,
    Names: Annotated[list[str], Parameter(consume_multiple=(1, None), metavar="NAME...")],
    Date: Annotated[str, Parameter(metavar="DATE")],
    Date | None: Annotated[str | None, Parameter(metavar="DATE")],
    int: Annotated[int, Parameter(converter=whole_number)],
    int | None: Annotated[int | None, Parameter(converter=whole_number)],
}


@verb(Task.START)
def demo(project: PluRule) -> None:
    """Build, evaluate and report on the bundled synthetic sample."""
    require_extra("local")
    require_extra("models")
    from plurule_spark.demo.run import demo

    demo(project)


@verb(Task.START)
def prepare(_: PluRule) -> str:
    """Run once after installing: download Spark's packages, and make it start sooner."""
    require_extra("local")
    from plurule_spark.demo.prepare import prepare

    return prepare()


def command_parameter(parameter: inspect.Parameter, is_positional: bool) -> inspect.Parameter:
    """One argument of a method as an option of its verb, or as a positional argument."""
    hint, default = parameter.annotation, parameter.default
    if hint in (Places, Names) and isinstance(default, str):
        default = [default]
    has_shown_default = default not in (None, False, (), parameter.empty)
    style = Parameter(
        name=OPTION_NAMES.get(parameter.name),
        group=ARGUMENTS if is_positional else OPTIONS,
        show_default=str(parameter.default) if has_shown_default else False,
    )
    return parameter.replace(
        kind=parameter.POSITIONAL_ONLY if is_positional else parameter.KEYWORD_ONLY,
        annotation=Annotated[COMMAND_TYPES.get(hint, hint), style],
        default=default,
    )


def common_parameters(workspace: str, conf: str | None) -> list[inspect.Parameter]:
    """The options that every verb has, with these defaults."""
    options = [
        ("workspace", COMMAND_TYPES[Place], workspace, "PATH_OR_URI", "Where the tables are."),
        ("conf", COMMAND_TYPES[Place | None], conf, "FILE_OR_NAME", "A settings file, or local, paper or demo."),
        ("set", list[str], (), "KEY=VALUE", "Change one setting. Repeat it for more."),
    ]
    return [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=default,
            annotation=Annotated[
                hint, Parameter(help=text, metavar=metavar, show_default=bool(default), group=COMMON_OPTIONS)
            ],
        )
        for name, hint, default, metavar, text in options
    ]


def make_command(method: Callable[..., Any], declared: Verb) -> Callable[..., Any]:
    """A function that opens the workspace and calls the method, with the signature that cyclopts is to parse."""
    default_workspace, default_conf = ("demo-workspace", "demo") if method is demo else ("workspace", None)

    def command(
        *arguments: Any,
        workspace: str = default_workspace,
        conf: str | None = default_conf,
        set: Sequence[str] = (),
        **options: Any,
    ) -> Any:
        result = method(PluRule(workspace, conf, set), *arguments, **options)
        return None if declared.prints_result else result

    _, *own = inspect.signature(method).parameters.values()
    parameters = [command_parameter(one, place < declared.positional) for place, one in enumerate(own)]
    parameters += common_parameters(default_workspace, default_conf)
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    command.__doc__ = method.__doc__
    return command


def make_app() -> App:
    """The whole command: every verb, grouped by task, and shell completion."""
    app = App(
        "plurule",
        help="Build, extend and run the PluRule benchmark.",
        version=__version__,
        group_commands=Group("Other", sort_key=len(Task)),
        default_parameter=Parameter(negative=(), json_list=False, validator=refuse_empty),
    )
    app.register_install_completion_command(help="Make the shell complete verbs and options.")
    methods = [method for method in (demo, prepare, *vars(PluRule).values()) if hasattr(method, "verb")]
    for order, method in enumerate(methods):
        declared: Verb = method.verb
        parent, _, name = declared.name.rpartition(" ")
        command, group = make_command(method, declared), TASK_GROUPS[declared.task]
        if not parent:
            app.command(command, name=name, group=group, sort_key=order)
            continue
        if parent not in app:
            app.command(App(parent, help=PARENT_HELP[parent], group=group, sort_key=order))
        app[parent].command(command, name=name, sort_key=order)
    return app


def describe_bug(error: Exception) -> str:
    """One line about an error that is our fault. The whole trace goes to a file."""
    with tempfile.NamedTemporaryFile("w", prefix="plurule-error-", suffix=".txt", delete=False) as file:
        traceback.print_exception(error, file=file)
    # An error from Java names its cause in the second line, after a colon.
    headline = (str(error).strip() or "no message").replace("\n: ", " ", 1).splitlines()[0][:300]
    return f"{type(error).__name__}: {headline} (the whole trace is in {file.name}). Finished work is kept."


def run(words: Sequence[str]) -> int:
    """Parse a command line, run its verb and print the result."""
    app = make_app()
    command, given, _ = app.parse_args(words, print_error=False, exit_on_error=False)
    result = command(*given.args, **given.kwargs)
    if isinstance(result, dict):
        result = msgspec.json.format(msgspec.json.encode(result)).decode()
    if result is not None:
        print(result, flush=True)
    lacks_verb = " ".join(words) in ("", *PARENT_HELP)  # the help was printed in its place
    return USAGE_ERROR if lacks_verb else 0


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit code: 1 for a failure, 2 for wrong usage and 130 for an interruption."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Reddit's text, in any locale
    # A scheduler's SIGTERM saves as much as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return run(sys.argv[1:] if argv is None else argv)
    except CycloptsError as error:
        error.verbose = False
        print(f"plurule: {' '.join(str(error).split())}", file=sys.stderr)
        return USAGE_ERROR
    except KeyboardInterrupt:
        print("Interrupted. Finished work is kept; repeat the command to resume.", file=sys.stderr)
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as error:
        print(f"plurule: {plain_cause(error) or describe_bug(error)}", file=sys.stderr)
        return 1
