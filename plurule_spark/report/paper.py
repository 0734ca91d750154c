"""Figures published by Kachwala et al. (2026, arXiv:2605.17187). None of these was measured here."""

# Only where our funnel compares: the paper matches before it filters threads, and we filter first.
FUNNEL = {
    "mod_replies": "9,931,946",
    "subreddits": "17,468",
    "pairs": "16,289 (after its image filter too)",
    "verdicts": "13,371",
    "instances": "13,371",
}

# Instances, comments, images, subreddits, their clusters, rules, their clusters, languages.
DATASET = {
    "train": (9155, 51968, 2077, 861, 25, 1336, 27, 9),
    "val": (1382, 7631, 376, 537, 25, 586, 27, 9),
    "test": (2834, 13076, 1190, 1989, 25, 2039, 27, 9),
    "all": (13371, 72675, 3643, 1989, 25, 2885, 27, 9),
}

# On the test split, for the five levels: accuracy, violating recall, compliant recall.
SCORES = {
    "Qwen3-VL-4B-Instruct": (
        (49.6, 49.2, 48.3, 48.9, 48.4), (24.1, 26.4, 29.8, 30.7, 32.6), (75.1, 72.0, 66.7, 67.1, 64.3)
    ),
    "Qwen3-VL-4B-Thinking": (
        (37.4, 39.8, 44.9, 45.0, 45.0), (24.3, 26.1, 27.9, 30.3, 29.0), (50.5, 53.5, 62.0, 59.8, 60.9)
    ),
    "Qwen3-VL-8B-Instruct": (
        (51.0, 50.7, 49.2, 50.0, 49.8), (27.9, 27.8, 27.7, 29.6, 29.9), (74.1, 73.7, 70.8, 70.4, 69.6)
    ),
    "Qwen3-VL-8B-Thinking": (
        (40.3, 43.9, 47.2, 46.7, 44.9), (31.2, 33.2, 32.6, 34.7, 32.3), (49.3, 54.6, 61.8, 58.6, 57.5)
    ),
    "Qwen3-VL-30B-A3B-Instruct": (
        (50.2, 51.0, 51.1, 52.4, 52.3), (30.2, 31.4, 31.1, 32.4, 31.6), (70.1, 70.5, 71.1, 72.4, 72.9)
    ),
    "Qwen3-VL-30B-A3B-Thinking": (
        (46.1, 48.2, 49.1, 49.4, 49.5), (38.1, 41.0, 40.0, 41.0, 40.3), (54.1, 55.4, 58.3, 57.8, 58.6)
    ),
    "GPT-5.2, low effort": (
        (54.1, 55.3, 56.8, 57.4, 57.4), (40.1, 41.2, 40.8, 42.1, 41.7), (68.1, 69.3, 72.9, 72.7, 73.1)
    ),
    "GPT-5.2, high effort": (
        (55.0, 56.2, 57.3, 57.7, 57.6), (40.9, 42.8, 42.2, 43.3, 42.6), (69.2, 69.7, 72.4, 72.1, 72.7)
    ),
}  # fmt: skip
