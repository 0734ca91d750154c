"""Dividing one subreddit's instances between the splits, with each submission in one split."""

from collections import Counter
from collections.abc import Mapping

from plurule_spark.schema.digest import digest

Chosen = tuple[str, str, "Chosen"] | None  # a linked list of (submission, split)


def target_sizes(count: int, share: float) -> tuple[int, int]:
    """The target sizes of test and val for a subreddit with `count` instances."""
    if count < 3:
        return 1, 0
    held_out = max(1, round(count / (1 / share)))
    return held_out, held_out


def first_fit(sizes: Mapping[str, int], test: int, val: int) -> dict[str, str] | None:
    """Fill test and then val greedily. Return the held-out submissions' splits, or None if the fit is not exact."""
    room, held_out = {"test": test, "val": val}, {}
    for submission, size in sizes.items():
        if split := next((split for split in room if size <= room[split]), None):
            room[split] -= size
            held_out[submission] = split
    return None if any(room.values()) else held_out


def nearest_fit(sizes: Mapping[str, int], test: int, val: int, needs_test: bool) -> dict[str, str]:
    """Choose the held-out submissions whose sizes come nearest to the targets, by trying every reachable sum."""
    reachable: dict[tuple[int, int], Chosen] = {(0, 0): None}
    for submission, size in sizes.items():
        for (in_test, in_val), chosen in list(reachable.items()):
            if in_test < test:
                reachable.setdefault((in_test + size, in_val), (submission, "test", chosen))
            if in_val < val:
                reachable.setdefault((in_test, in_val + size), (submission, "val", chosen))

    def distance(held: tuple[int, int]) -> tuple[bool, int, int]:
        over_test, over_val = held[0] - test, held[1] - val
        return needs_test and held[0] == 0, abs(over_test) + abs(over_val) + abs(over_test + over_val), abs(over_test)

    chosen, held_out = reachable[min(reachable, key=distance)], {}
    while chosen:
        submission, split, chosen = chosen
        held_out[submission] = split
    return held_out


def assign_splits(sizes: Mapping[str, int], earlier: Mapping[str, str], share: float, seed: int) -> dict[str, str]:
    """Assign each submission to a split. `sizes` has the number of instances in each.

    A submission keeps its `earlier` split, and the new ones fill test and val up to their sizes.
    """
    settled = {name: earlier[name] for name in sizes if name in earlier}
    filled: Counter[str] = Counter()
    for name, split in settled.items():
        filled[split] += sizes[name]
    new = {name: sizes[name] for name in sorted(sizes.keys() - settled, key=lambda name: digest([seed, name]))}
    test, val = target_sizes(sum(sizes.values()), share)
    room = max(0, test - filled["test"]), max(0, val - filled["val"])
    held_out = first_fit(new, *room) or nearest_fit(new, *room, needs_test=not filled["test"])
    return {name: settled.get(name) or held_out.get(name, "train") for name in sizes}
