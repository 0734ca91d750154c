"""Finding the option that a person or their program named."""

from collections.abc import Mapping

from plurule_spark.errors import UserError


def folded(text: str) -> str:
    return " ".join(text.casefold().split())


def option_label(given: str, options: Mapping[str, str], place: str) -> str:
    """The label of the option that is given by its label, its text or both, in any letter case."""
    if given in options:
        return given
    wanted = folded(given)
    found = [label for label, name in options.items() if wanted in (label, folded(name), folded(f"{label} {name}"))]
    if len(found) > 1:
        raise UserError(f"{place}: {given[:80]!r} fits both {found[0]} and {found[1]}. Give the label.")
    if found:
        return found[0]
    if (label := f"({wanted.removesuffix(')')})") in options:
        return label
    first, last = next(iter(options)), list(options)[-1]
    raise UserError(
        f"{place}: {given[:80]!r} is no option of this question. "
        f"Give a label from {first} to {last}, or an option's text, such as {options[first]!r}."
    )
