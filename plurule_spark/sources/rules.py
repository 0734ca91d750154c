"""Subreddits and their rules, from every kind of file that holds them."""

import difflib
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, Literal

import msgspec
from msgspec import Struct

from plurule_spark import files
from plurule_spark.errors import UserError
from plurule_spark.schema.reddit import Rule, Subreddit
from plurule_spark.sources.dumps.decode import blocks
from plurule_spark.sources.dumps.find import ENDING, recognise
from plurule_spark.sources.dumps.records import UNREADABLE, Parser, to_int
from plurule_spark.sources.reddit.text import clean, rule_text, subreddit_name

MAX_DOCUMENT_BYTES = 1 << 30  # a hydrated release is one line of a few hundred megabytes
# The files of a rules folder that cannot hold rules. Any other is read or refused.
NOT_RULES = re.compile(
    r"(readme|licen[cs]e|citation|changelog)(\.(md|txt|rst|cff))?|thumbs\.db|desktop\.ini|(md5|sha\d+)_?sums?(\.txt)?"
    r"|.*\.(jpe?g|png|gif|webp|bmp|md5|sha\d+|torrent|log|py|pyc|sh|ipynb)",
    re.IGNORECASE,
)
# The keys that are read, each with its other spellings.
ENTRY_KEYS = [
    ("subreddit", "display_name"),
    ("title",),
    ("public_description",),
    ("description",),
    ("lang", "language"),
    ("over18", "over_18"),
    ("retrieved_on",),
    ("rules",),
]
# Keys of Reddit's responses, the dumps and the release that only look like one of those that are read.
LOOKALIKES = re.compile(r"\w+_(html|clean|prefixed)|retrieved_utc|site_rules|subreddit_(type|id)")


class RuleEntry(Struct):
    short_name: str
    description: str | None = None
    violation_reason: str | None = None
    kind: Literal["all", "comment", "link"] | None = None
    priority: int | None = None
    created_utc: float | None = None


class Entry(Struct):
    """One line or document of any of the sources. Each fills some of the fields."""

    subreddit: str | None = None
    display_name: str | None = None
    title: str | None = None
    public_description: str | msgspec.UnsetType | None = msgspec.UNSET
    description: str | None = None  # the sidebar on Reddit, but the public description in a release
    lang: str | None = None
    language: str | None = None
    over18: bool | None = None
    over_18: bool | None = None
    retrieved_on: float | None = None
    rules: list[RuleEntry] | None = None
    reason: str | None = None  # why the API refused
    error: int | None = None
    data: "Entry | None" = None
    subreddits: "list[Entry] | None" = None


class EntryName(Struct):
    """Only the fields of an `Entry` that name its subreddit."""

    subreddit: str | None = None
    display_name: str | None = None


parse_name, parse_json = Parser(EntryName), Parser(object)
RULE_KEYS = [(key,) for key in RuleEntry.__struct_fields__]


def is_near_miss(key: str, known: str) -> bool:
    """Whether `key` is a misspelling of `known`, or a short form of it such as `desc` or `reason`."""
    typed, right = (re.sub(r"[\W_]", "", text.lower()) for text in (key, known))
    is_short_form = len(typed) >= 4 and (right.startswith(typed) or right.endswith(typed))
    return is_short_form or difflib.SequenceMatcher(None, typed, right).ratio() >= 0.75


def check_keys(value: Any, known: Sequence[tuple[str, ...]], where: str) -> None:
    """Refuse a key that looks like a misspelling of an absent one. Ignore others: Reddit sends a hundred."""
    if not isinstance(value, dict):
        return
    unknown = sorted(value.keys() - {key for spellings in known for key in spellings})
    absent = [spellings for spellings in known if not value.keys() & spellings]
    for key in unknown:
        for spellings in absent:
            if not LOOKALIKES.fullmatch(key) and any(is_near_miss(key, spelling) for spelling in spellings):
                raise UserError(f'{where}: the key "{key[:60]}" is not read. Rename it "{spellings[0]}", or remove it.')


def check_entry(value: Any, where: str) -> None:
    """Apply `check_keys` to an entry, its rules and the entries nested in it."""
    if not isinstance(value, dict):
        return
    if isinstance(value.get("subreddits"), list):
        for entry in value["subreddits"]:
            check_entry(entry, where)
    elif value.get("data"):
        check_entry(value["data"], where)
    else:
        check_keys(value, ENTRY_KEYS, where)
        for rule in value["rules"] if isinstance(value.get("rules"), list) else []:
            check_keys(rule, RULE_KEYS, f"{where}, in a rule")


def parse_entries(text: bytes | bytearray, where: str) -> list[Entry]:
    """Parse JSON that holds one entry or a list of them. `where` names it in errors."""
    document = parse_json(text)
    for value in document if isinstance(document, list) else [document]:
        check_entry(value, where)
    if isinstance(document, list):
        return msgspec.convert(document, list[Entry], strict=False)
    return [msgspec.convert(document, Entry, strict=False)]


def numbered_rules(entries: list[RuleEntry]) -> list[Rule]:
    """Clean the rules and number them from 1, in order of priority if all have one."""
    if all(entry.priority is not None for entry in entries):
        entries = sorted(entries, key=lambda entry: entry.priority or 0)
    rules = []
    for index, entry in enumerate(entries, 1):
        raw = (entry.short_name, entry.description, entry.violation_reason)
        name, description, reason = map(clean, raw)
        created = None if entry.created_utc is None else to_int(entry.created_utc)
        text = rule_text(name, description, reason)
        rules.append(Rule(index, entry.kind, *raw, created, name, description, reason, text))
    return rules


def find_rule_files(places: Sequence[str]) -> list[files.File]:
    """Find the rules files under these paths. Refuse a file that may hold rules in an unsupported format."""
    given = set(map(files.absolute, places))
    found = []
    for file in files.list_files(places):
        if file.uri not in given and (recognise(file) or NOT_RULES.fullmatch(file.name)):
            continue
        if file.uri not in given and not re.search(f"{ENDING}$", file.name, re.IGNORECASE):
            raise UserError(
                f"{file.uri} may hold rules, but only .json, .jsonl and .ndjson files are read, plain or compressed. "
                "Save it as one of those, or move it out of the --rules folder."
            )
        found.append(file)
    if not found:
        raise UserError(f"No rules file found in {', '.join(places)}. Give --rules a .json, .jsonl or .zst file.")
    return found


def entries_of(
    file: files.File, wanted: Collection[str], on_read: Callable[[int], object]
) -> Iterator[tuple[int, Entry]]:
    """Yield a file's entries with their line numbers.

    A file is read as JSON lines if its first line is a whole object, and otherwise as one document.
    """
    lines = (
        line for buffer, length, _ in blocks(file, MAX_DOCUMENT_BYTES, on_read) for line in buffer[:length].splitlines()
    )
    if not file.size:
        raise UserError(f"{file.uri} is empty. Save or download it again.")
    number, is_first = 0, True
    try:
        for number, line in enumerate(lines, 1):
            if not (text := line.removeprefix(b"\xef\xbb\xbf").strip()):
                continue
            if is_first and not (text.startswith(b"{") and text.endswith(b"}")):
                document = b"\n".join([b"\n" * (number - 1) + text, *lines])
                yield from ((number, entry) for entry in parse_entries(document, file.uri))
                return
            is_first = False
            # Parse only the name first: most lines are about other subreddits, and their faults do not matter.
            names = parse_name(text)
            if (name := names.subreddit or names.display_name) is None or subreddit_name(name) in wanted:
                yield number, parse_entries(text, f"{file.uri}, line {number}")[0]
    except UNREADABLE as error:
        raise UserError(
            f"{file.uri}, from line {number}: {str(error)[:200]}. A rules file is UTF-8 JSON, "
            "with one subreddit on each line or one document in all."
        ) from None


def named_entries(
    file: files.File, wanted: Collection[str], on_read: Callable[[int], object]
) -> Iterator[tuple[str, Entry]]:
    """Yield each subreddit's entry with its name, unwrapping API responses and release files."""
    folder = file.uri.split("/")[-2] if file.name.lower() in ("about.json", "rules.json") else None
    for number, outer in entries_of(file, wanted, on_read):
        for entry in [outer.data or outer] if outer.subreddits is None else outer.subreddits:
            if outer.subreddits is not None and entry.over18 is None:
                entry.over18 = False  # a release holds no adult subreddit
            if not (name := entry.subreddit or entry.display_name or folder):
                raise UserError(f'{file.uri}, line {number}: no subreddit is named. Add "subreddit": "NAME".')
            yield subreddit_name(name), entry


def merge(name: str, found: list[tuple[Entry, str]]) -> Subreddit:
    """Merge one subreddit's entries. The latest retrieval wins, field by field, whatever the order of the files."""
    found.sort(key=lambda pair: (pair[0].retrieved_on or 0, msgspec.json.encode(pair[0])))
    merged, origin = Subreddit(name), (None, "")
    for entry, uri in found:
        public = entry.description if entry.public_description is msgspec.UNSET else entry.public_description
        merged.title = entry.title or merged.title
        merged.description = public or merged.description
        merged.language = (entry.lang or entry.language or "").lower() or merged.language
        if (adult := entry.over_18 if entry.over18 is None else entry.over18) is not None:
            merged.over18 = adult or bool(merged.over18)
        if entry.rules is None:
            merged.drop_reason = entry.reason or merged.drop_reason
            continue
        try:
            rules = numbered_rules(entry.rules)
        except UNREADABLE as error:
            raise UserError(f"{uri}: a rule of r/{name} has a wrong created_utc: {error}.") from None
        new_texts = [rule.rule_comprehensive for rule in rules]
        old_texts = [rule.rule_comprehensive for rule in merged.rules or []]
        if merged.rules is not None and entry.retrieved_on == origin[0] and new_texts != old_texts:
            raise UserError(
                f"r/{name} has two different sets of rules, in {origin[1]} and {uri}. "
                'Remove one, or give the newer one a "retrieved_on" time.'
            )
        merged.rules, origin = rules, (entry.retrieved_on, uri)  # type: ignore[assignment]
    return merged


def read_rules(
    sources: Sequence[files.File], wanted: Collection[str], on_read: Callable[[int], object] = lambda _: None
) -> list[Subreddit]:
    """Read a row for each wanted subreddit. Others are not kept, as a dump of subreddits has 22 million lines."""
    found: dict[str, list[tuple[Entry, str]]] = {name: [] for name in wanted}
    for file in sources:
        for name, entry in named_entries(file, wanted, on_read):
            if name in found:
                found[name].append((entry, file.uri))
    return [merge(name, found[name]) for name in sorted(found)]
