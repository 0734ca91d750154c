import random
from collections import Counter
from itertools import product

import pytest

from plurule_spark.dataset.splits import assign_splits, target_sizes


@pytest.mark.parametrize(
    ("count", "sizes"),
    [(1, (1, 0, 0)), (2, (1, 0, 1)), (3, (1, 1, 1)), (9, (1, 1, 7)), (25, (2, 2, 21)), (158, (16, 16, 126))],
)
def test_split_sizes(count, sizes):
    splits = Counter(assign_splits({f"p{number}": 1 for number in range(count)}, {}, 0.1, 0).values())
    assert (splits["test"], splits["val"], splits["train"]) == sizes


@pytest.mark.parametrize("seed", range(60))
def test_splits_come_as_near_to_the_table_as_whole_submissions_allow(seed):
    rng = random.Random(seed)
    sizes = {f"p{number}": rng.choice([1, 2, 2, 3, 5, 9]) for number in range(rng.randint(1, 7))}
    total = sum(sizes.values())
    test, val = target_sizes(total, 0.1)
    targets = {"test": test, "val": val, "train": total - test - val}

    def distance(splits):
        held = list(zip(splits, sizes.values(), strict=True))
        return sum(abs(sum(size for split, size in held if split == name) - targets[name]) for name in targets)

    chosen = list(assign_splits(sizes, {}, 0.1, seed).values())
    assert "test" in chosen
    assert distance(chosen) == min(distance(way) for way in product(targets, repeat=len(sizes)) if "test" in way)


@pytest.mark.parametrize("seed", range(30))
def test_a_submission_keeps_its_split_and_new_ones_fill_up_to_the_table(seed):
    rng, sizes, splits = random.Random(seed), {}, {}
    for _ in range(6):
        sizes |= {f"p{len(sizes) + number}": 1 for number in range(rng.randint(1, 30))}
        earlier, splits = splits, assign_splits(sizes, splits, 0.1, seed)
        assert earlier.items() <= splits.items()
    counts = Counter(splits.values())
    assert (counts["test"], counts["val"]) == target_sizes(len(sizes), 0.1)
