"""Instances from users' profiles, for an export that names no account."""

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from plurule_spark.dataset.anonymous import CLUSTER_FIELDS, cluster_aliases, hider, profile_aliases, profile_owner
from plurule_spark.release.writing import extras_of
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


def without_profile_names(instances: Sequence[Instance]) -> list[Instance]:
    """The instances, with each profile renamed."""
    aliases = profile_aliases({instance.mod_comment_id: instance.subreddit for instance in instances})
    if not aliases:
        return list(instances)
    clusters, hide, result = (
        cluster_aliases(instances, lambda _: []),
        hider(filter(None, map(profile_owner, aliases))),
        [],
    )
    for instance in instances:
        # What an imported file said of the profile is dropped, and the export works it out anew.
        extras = extras_of(instance)
        if owner := profile_owner(instance.subreddit):
            instance = with_alias(instance, owner, aliases[instance.subreddit])
            extras.pop("subreddit", None)
        if hide(metadata := str(extras.get("file"))) != metadata:
            extras.pop("file", None)
        names = {field: getattr(instance, field) for field in CLUSTER_FIELDS}
        renamed = {field: clusters.get(name, name) for field, name in names.items()}
        result.append(
            replace(instance, **renamed, release_extras=msgspec.json.encode(extras).decode() if extras else None)
        )
    return result
