"""The interface of a stage: one function from tables to a table, and a declaration of all that it depends on."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

from plurule_spark import files
from plurule_spark.build.sources import Sources
from plurule_spark.schema.digest import digest
from plurule_spark.settings import Settings


def no_external_inputs(settings: Settings, sources: Sources) -> dict[str, Any]:
    return {}


@dataclass(frozen=True)
class Stage:
    """A step of the build. It runs again when anything that it declares, but for `speed_settings`, has changed.

    Attributes:
        table: The Delta table that it makes.
        function: Returns the table as a DataFrame. It is called with keyword arguments: each of `inputs`,
            each of `needs`, and `settings` if it declares any. One that needs `parts_folder` returns the Parts that
            its tasks wrote there. A scan writes its own table and returns counts.
        inputs: The earlier tables that it reads.
        settings: The settings that change its result, as keys or whole sections. It can read no others.
        speed_settings: The settings that it reads and that never change its result.
        reasons: Each `drop_reason` that it can give, with its meaning.
        needs: What else it is given, by the names in `resources.py`.
        external_inputs: Describes the files and models that it reads, as JSON values.
        version: Raise it when a change of code changes the result.
    """

    table: str
    function: Callable[..., Any]
    inputs: Sequence[str] = ()
    settings: Sequence[str] = ()
    speed_settings: Sequence[str] = ()
    reasons: Mapping[str, str] = field(default_factory=dict)
    needs: Sequence[str] = ()
    external_inputs: Callable[[Settings, Sources], dict[str, Any]] = no_external_inputs
    version: int = 1

    def own_settings(self, settings: Settings) -> Any:
        """The declared settings under their usual names. Reading any other raises AttributeError."""
        own = SimpleNamespace()
        for key in (*self.settings, *self.speed_settings):
            section, _, name = key.rpartition(".")
            holder = vars(own).setdefault(section, SimpleNamespace()) if section else own
            setattr(holder, name, attrgetter(key)(settings))
        return own

    def run(self, settings: Settings, tables: Callable[[str], Any], resources: Callable[[str], Any]) -> Any:
        """Call the function with what the stage has declared, and nothing else."""
        arguments = {name: tables(name) for name in self.inputs} | {name: resources(name) for name in self.needs}
        if self.settings or self.speed_settings:
            arguments["settings"] = self.own_settings(settings)
        return self.function(**arguments)


def listing_digest(listed: Iterable[files.File]) -> str:
    """A digest that changes when any of these files does."""
    return digest(sorted(listed))
