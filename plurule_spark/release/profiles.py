"""Instances from users' profiles, for an export that names no account."""

from collections.abc import Callable, Sequence
from typing import cast

import msgspec
from msgspec.structs import replace

from plurule_spark.dataset.anonymous import (
    CLUSTER_FIELDS,
    cluster_aliases,
    hider,
    profile_aliases,
    profile_owner,
    profiles_in,
)
from plurule_spark.dataset.groups import Grouping
from plurule_spark.release.spool import extras_of
from plurule_spark.schema.instance import NO_RULE, Instance


def with_alias(instance: Instance, owner: str, alias: str) -> Instance:
    """A profile's instance with the owner's name replaced by `alias`.

    Its title and description are the owner's display name and biography, so they are left out.
    """
    hide = hider([owner])
    rules = []
    for rule in instance.rules:
        texts = {field: text for field, text in msgspec.structs.asdict(rule).items() if isinstance(text, str)}
        rules.append(replace(rule, **{field: hide(text) for field, text in texts.items() if field != "kind"}))

    def options(names: list[str]) -> list[str]:
        return [name if name == NO_RULE else hide(name) for name in names]

    return replace(
        instance,
        subreddit=alias,
        subreddit_title="",
        subreddit_description="",
        rules=rules,
        rule=hide(instance.rule),
        violating_options=options(instance.violating_options),
        compliant_options=options(instance.compliant_options),
    )


def profile_renamer(dataset: Sequence[Grouping]) -> Callable[[Instance], Instance]:
    """A function that takes the names of the dataset's profiles out of any of its instances."""
    aliases = profile_aliases(profiles_in(dataset))
    if not aliases:
        return lambda instance: instance
    clusters = cluster_aliases(cast(Sequence[Instance], dataset), lambda _: [])  # it reads only a Grouping's columns
    hide = hider(filter(None, map(profile_owner, aliases)))

    def rename(instance: Instance) -> Instance:
        # What an imported file said of the profile is dropped, and the export works it out anew.
        extras = extras_of(instance)
        if owner := profile_owner(instance.subreddit):
            instance = with_alias(instance, owner, aliases[instance.subreddit])
            extras.pop("subreddit", None)
        if hide(metadata := str(extras.get("file"))) != metadata:
            extras.pop("file", None)
        names = {field: getattr(instance, field) for field in CLUSTER_FIELDS}
        renamed = {field: clusters.get(name, name) for field, name in names.items()}
        return replace(instance, **renamed, release_extras=msgspec.json.encode(extras).decode() if extras else None)

    return rename
