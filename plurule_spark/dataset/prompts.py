"""The prompt for a question, from a Jinja template. The paper's layout is `paper_prompt.jinja`."""

import traceback
from datetime import UTC, datetime
from functools import cache
from importlib import resources
from typing import Any

from jinja2 import StrictUndefined, TemplateSyntaxError, UndefinedError, meta, nodes
from jinja2.runtime import LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment
from msgspec.structs import replace

from plurule_spark import files
from plurule_spark.dataset.questions import Question, ShownComment, ShownCommunity, ShownPost, ShownRule
from plurule_spark.errors import UserError
from plurule_spark.schema.instance import Picture

PAPER_TEMPLATE = resources.files(__package__) / "paper_prompt.jinja"  # under spark-submit, the package is a zip file
VARIABLES = ("subreddit", "community", "post", "images", "thread", "comment", "options", "context")
# Stands for a post's images until the text is split. UTF-8 cannot hold a lone surrogate, so no stored text has one.
IMAGES = "\ud800"
FIELDS: dict[type, tuple[str, ...]] = {
    **{shown: shown.__struct_fields__ for shown in (ShownCommunity, ShownRule, ShownPost, ShownComment)},
    LoopContext: ("index", "first", "last"),
}
# Spelled out, because strftime follows the machine's locale.
DAYS = "Mon Tue Wed Thu Fri Sat Sun".split()
MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()


def format_time(seconds: int | None) -> str:
    if seconds is None:
        return "unknown"
    time = datetime.fromtimestamp(seconds, UTC)
    clock = f"{time.hour % 12 or 12}:{time.minute:02}{'AM' if time.hour < 12 else 'PM'}"
    return f"{DAYS[time.weekday()]}, {MONTHS[time.month - 1]} {time.day}, {time.year}, {clock}"


class Sandbox(ImmutableSandboxedEnvironment):
    """Where templates run. They can read a question, and cannot change it or reach files or Python."""

    def __init__(self) -> None:
        super().__init__(
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            finalize=lambda value: "" if value is None else value,
        )
        self.filters["time"] = format_time
        # A prompt that changed by chance would never be found in the cache.
        del self.filters["random"], self.globals["lipsum"]

    def getattr(self, obj: Any, attribute: str) -> Any:
        # The sandbox's checks would be most of the time that a prompt takes.
        if attribute in FIELDS.get(type(obj), ()):
            return getattr(obj, attribute)
        return super().getattr(obj, attribute)


class Template:
    """A layout of prompts. `name` is for messages; only `source` decides what a model is shown."""

    def __init__(self, source: str, name: str) -> None:
        # Editors differ in how they end a line and a file, which should not make another run.
        self.source, self.name = "\n".join(line.rstrip() for line in source.rstrip().splitlines()), name
        self.checked_shapes: set[tuple[str, int, int]] = set()
        sandbox = Sandbox()
        try:
            tree = sandbox.parse(self.source)
            unknown = meta.find_undeclared_variables(tree).difference(VARIABLES)
            self.compiled = sandbox.from_string(self.source)
        except TemplateSyntaxError as error:
            raise self.error(error.lineno, error.message, "Correct the Jinja syntax there.") from None
        # Jinja also lists a name that the template sets in only one branch.
        unknown -= {node.name for node in tree.find_all(nodes.Name) if node.ctx != "load"}
        for node in tree.find_all(nodes.Name):
            if node.name in unknown:
                raise self.error(node.lineno, f"there is no variable {node.name}", f"Use {', '.join(VARIABLES)}.")
        if other := tree.find((nodes.Include, nodes.Extends, nodes.Import, nodes.FromImport)):  # type: ignore[arg-type]
            raise self.error(other.lineno, "a template cannot read another file", "Put all of it into this one.")

    def error(self, line: int | None, problem: object, cure: str) -> UserError:
        return UserError(f"{self.name}, line {line}: {str(problem).rstrip('.')}. {cure}")

    def render(self, question: Question) -> str:
        """The prompt's text, with `IMAGES` in the place of the post's images."""
        post = question.post
        try:
            return self.compiled.render(
                subreddit=question.subreddit,
                community=question.community,
                post=post,
                images=IMAGES if post and post.images else "",
                thread=question.thread,
                comment=question.thread[-1],
                options=question.options,
                context=question.context,
            )
        except Exception as error:  # a user's expression can raise anything
            lines = [
                frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == "<template>"
            ]
            problem, cure = str(error), "Correct that expression."
            if isinstance(error, UndefinedError) and not post and problem.startswith("'None'"):
                cure = f"The {question.context} level has no post, so put what uses it inside {{% if post %}}."
            for shown, fields in FIELDS.items():
                if (owner := f"'{shown.__module__}.{shown.__name__} object'") in problem:
                    problem, cure = problem.replace(owner, "this value"), f"Use {', '.join(fields)}."
            raise self.error(lines[-1] if lines else 1, problem, cure) from None

    def check_shows(self, question: Question) -> None:
        """Refuse a template that hides what is to be judged or chosen, since its scores would be those of guessing."""
        shape = (question.context, len(question.thread), len(question.options))
        if shape in self.checked_shapes:
            return
        # By changing the question, as filters may alter its text past finding.
        probe = replace(question, thread=(*question.thread[:-1], replace(question.thread[-1], body="xyzzy")))
        text, where = self.render(probe), f"at the {question.context} level"
        if "xyzzy" not in text.lower():
            raise UserError(f"{self.name} does not show the target comment {where}. Add {{{{ comment.body }}}}.")
        names = list(question.options.values())
        rotated = dict(zip(question.options, names[1:] + names[:1], strict=True))
        hides_names = rotated != question.options and self.render(replace(probe, options=rotated)) == text
        if hides_names or any(label not in text for label in question.options):
            loop = "{% for label, name in options | items %}{{ label }} {{ name }} {% endfor %}"
            raise UserError(f"{self.name} does not show every option with its label {where}. Add {loop}.")
        self.checked_shapes.add(shape)


@cache
def paper_template() -> Template:
    return Template(PAPER_TEMPLATE.read_text("utf-8"), PAPER_TEMPLATE.name)


def load_template(place: str | None) -> Template:
    """The template that `eval.template` names, which by default is the paper's."""
    if place is None:
        return paper_template()
    try:
        return Template(files.read_text(place), place)
    except OSError as error:
        raise UserError(f"Cannot read {place}: {error.strerror}. Give a Jinja file as eval.template.") from None


def prompt(
    question: Question, ending: str | None = None, template: Template | None = None
) -> tuple[str | Picture, ...]:
    """The prompt's text, with the post's images in their place. `ending` follows it, after an empty line."""
    assert question.community, "a prompt needs the question's text"
    template = template or paper_template()
    template.check_shows(question)
    text = template.render(question)
    if ending:
        text += f"\n\n{ending}"
    if not (question.post and question.post.images and IMAGES in text):
        return (text,)
    before, _, after = text.partition(IMAGES)
    if IMAGES in after:
        raise UserError(f"{template.name} shows the images more than once. Keep one {{{{ images }}}}.")
    parts: list[str | Picture] = [before, *question.post.images, after]
    return tuple(part for part in parts if part)
