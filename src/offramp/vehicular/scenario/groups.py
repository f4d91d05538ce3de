"""Keys in sections and lists, and the dotted names by which users know them."""

from collections.abc import Collection, Iterator, Mapping
from enum import Enum, auto
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self, get_args

from pydantic import BaseModel, ConfigDict, PrivateAttr, model_validator

from offramp.vehicular.scenario.declaration import Derived, Key
from offramp.vehicular.scenario.values import NAMES_A_FILE


class Origin(Enum):
    """Who chose a key's value, which settles what happens if it has no effect."""

    USER = auto()  # it is refused
    OLDER_RULES = auto()  # the user, when that was allowed: it is left out, with a notice
    PRESET = auto()  # a built-in scenario or a migration: it gives way in silence, as a default does


class Declared(NamedTuple):
    """A key as its group declares it."""

    key: Key
    default: Any
    names_a_file: bool
    entries: "type[KeyGroup] | None"  # of a list, such as [[tasks.classes]]


class KeyGroup(BaseModel):
    """A section of a scenario, or an entry of a list. Each entry has a `name`."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
    noun: ClassVar[str] = "entry"  # what messages call one of a list

    @classmethod
    @cache
    def declared(cls) -> dict[str, Declared]:
        """Every key by its dotted name, in the order of declaration."""
        found: dict[str, Declared] = {}
        for name, field in cls.model_fields.items():
            if isinstance(field.default, KeyGroup):
                found |= {f"{name}.{own}": one for own, one in field.default.declared().items()}
            else:
                (key,) = (note for note in field.metadata if isinstance(note, Key))
                default = None if field.is_required() else field.default
                found[name] = Declared(
                    key, default, NAMES_A_FILE in field.metadata, _group_in(field.annotation)
                )
        return found

    def given(self) -> dict[str, Any]:
        """The dotted keys that were set, with their values."""
        return self._dotted(with_defaults=False)

    def values(self) -> dict[str, Any]:
        """Every dotted key that has a value, defaults included."""
        return self._dotted(with_defaults=True)

    def spelled_out(self, keys: Mapping[str, Any]) -> Iterator[tuple[str, Declared, Any]]:
        """Each of `keys` with its declaration and value. A list is followed by the keys of its entries."""
        for name, value in keys.items():
            yield name, (declared := self.declared()[name]), value
            if declared.entries:
                own = declared.entries.declared()
                for entry in value:
                    yield from ((f"{name}.{entry['name']}.{key}", own[key], entry[key]) for key in entry)

    def _dotted(self, *, with_defaults: bool) -> dict[str, Any]:
        dotted: dict[str, Any] = {}
        given = self.model_fields_set
        for name, value in self.__dict__.items():
            if value is None or not (with_defaults or name in given):
                continue
            if isinstance(value, KeyGroup):
                own = value._dotted(with_defaults=with_defaults)
                dotted |= {f"{name}.{key}": one for key, one in own.items()}
            else:
                dotted[name] = as_typed(value)
        return dotted


class Sections(KeyGroup):
    """The keys of a whole scenario."""

    _origins: Mapping[str, Origin] = PrivateAttr(default_factory=dict)

    @classmethod
    def of(cls, keys: Mapping[str, Any], origins: Mapping[str, Origin] | None = None) -> Self:
        """A scenario from dotted keys. None is no value, and a key with no origin is the user's."""
        nested: dict[str, Any] = {}
        for key, value in keys.items():
            section, _, name = key.rpartition(".")
            if value is not None:
                (nested.setdefault(section, {}) if section else nested)[name] = value
        scenario = cls.model_validate(nested)
        scenario._origins = dict(origins or {})
        return scenario

    def origin_of(self, key: str) -> Origin:
        return self._origins.get(key, Origin.USER)

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """A copy as if the user had set these keys too, and had not given those that are None."""
        origins = {key: origin for key, origin in self._origins.items() if key not in changes}
        return self.of({**self.given(), **changes}, origins) if changes else self

    def without(self, keys: Collection[str]) -> Self:
        return self.changed(dict.fromkeys(keys))

    def files(self) -> list[Path]:
        return [value for _, _, value in self.spelled_out(self.given()) if isinstance(value, Path)]

    @classmethod
    @cache
    def _derived(cls) -> list[tuple[str, str, Derived]]:
        """The section, name and default of each derived key, in the order in which they are settled."""
        defaults = ((*key.partition(".")[::2], declared.default) for key, declared in cls.declared().items())
        found = [(section, name, one) for section, name, one in defaults if isinstance(one, Derived)]
        return sorted(found, key=lambda one: not one[2].is_first)

    @model_validator(mode="after")
    def _derive_defaults(self) -> Self:
        # Copies, since scenarios share the sections that they leave alone.
        for section in {section for section, _, _ in self._derived()}:
            self.__dict__[section] = getattr(self, section).model_copy()
        for section, name, default in self._derived():
            if name not in (group := getattr(self, section)).model_fields_set:
                group.__dict__[name] = default.of(self)
        return self


def as_typed(value: Any) -> Any:
    """A value as a user would type it: a constant is one number, and an entry of a list a mapping."""
    if not isinstance(value, tuple) or not value:
        return value
    if isinstance(value[0], KeyGroup):
        return [entry.given() for entry in value]
    is_constant = len(value) == 2 and isinstance(value[0], int | float) and value[0] == value[1]
    return value[0] if is_constant else value


def _group_in(annotation: Any) -> type[KeyGroup] | None:
    if isinstance(annotation, type) and issubclass(annotation, KeyGroup):
        return annotation
    return next(filter(None, map(_group_in, get_args(annotation))), None)
