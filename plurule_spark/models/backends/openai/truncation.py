"""Finding out whether a server cut a prompt in silence, as Ollama does.

Its only sign is the count of prompt tokens, and dense text or a cached prefix lowers that too. So a doubtful
prompt is sent again, a little longer. The count stays the same only if the server is cutting.
"""

import msgspec

from plurule_spark.models.request import Request

PADDING = "\n" + " ".join(map(str, range(20)))
SMALLEST_CONTEXT = 250  # tokens
MOST_CHARACTERS_PER_TOKEN = 5.5  # English has about 4


def may_be_cut(request: Request, prompt_tokens: int) -> bool:
    """Whether the count is low for the text, or is within a few tokens of a usual size of context."""
    if prompt_tokens < SMALLEST_CONTEXT:
        return False
    return len(request.text) > MOST_CHARACTERS_PER_TOKEN * prompt_tokens or (prompt_tokens + 4) % 1024 <= 8


def lengthened(request: Request) -> Request:
    """The request with a longer prompt, and the shortest answer that every API allows."""
    return msgspec.structs.replace(request.with_suffix(PADDING), max_tokens=min(request.max_tokens, 16))
