import random

from plurule_spark.models.backends.vllm.memory import CacheUse


def admitted(memory, prompts):
    """Add prompts until there is no room, and return their keys."""
    keys = []
    for number, prompt in enumerate(prompts):
        if memory.has_room():
            memory.add(str(number), prompt)
            keys.append(str(number))
    return keys


def test_a_shared_start_takes_memory_once_and_the_same_tokens_after_another_start_do_not():
    assert len(admitted(CacheUse(1000, 10), ([0] * 90 + [number] * 10 for number in range(99)))) == 41
    assert len(admitted(CacheUse(1000, 10), ([number] * 10 + [0] * 90 for number in range(99)))) == 9


def test_long_answers_leave_room_for_fewer_requests():
    memory = CacheUse(1000, 10)
    memory.add("first", [0])
    memory.remove("first", written=140)
    assert len(admitted(memory, ([number] * 100 for number in range(99)))) == 4


def test_a_prompt_larger_than_the_cache_still_gets_its_turn():
    assert admitted(CacheUse(50, 10), [[0] * 100, [1] * 100]) == ["0"]


def test_only_the_active_prompts_take_memory_in_whatever_order_they_end():
    rng, memory = random.Random(0), CacheUse(10_000, 2)
    prompts = {str(number): tuple(rng.choices([0, 1], k=rng.randint(1, 9))) for number in range(50)}
    for key, prompt in prompts.items():
        memory.add(key, prompt)
    for key in rng.sample(sorted(prompts), len(prompts)):
        memory.remove(key, 0)
        del prompts[key]
        starts = {prompt[: start + 2] for prompt in prompts.values() for start in range(0, len(prompt), 2)}
        assert len(memory.users) == len(starts)
