"""Typed access to a hand-written JSON document, with errors that name the field."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import NoReturn


class FieldError(ValueError):
    """A field is missing or wrong. The message starts with its path, such as `input.std[1]`."""


@dataclass(frozen=True)
class Field:
    """A JSON value and its path. Each method returns the value as one type, or raises `FieldError`."""

    value: object
    path: str = ""

    def refuse(self, problem: str) -> NoReturn:
        subject = self.path if self.path else "the document"
        raise FieldError(f"{subject} {problem}")

    def members(self, *required: str, optional: Collection[str] = ()) -> dict[str, "Field"]:
        """Return an object's members. A key that is neither required nor optional is refused."""
        if not isinstance(self.value, dict):
            self.refuse("must be an object")
        prefix = f"{self.path}." if self.path else ""
        members = {key: Field(value, prefix + key) for key, value in self.value.items()}
        for key, member in members.items():
            if key not in required and key not in optional:
                member.refuse(f"is not a known field; expected {', '.join([*required, *optional])}")
        for key in required:
            if key not in members:
                raise FieldError(f"{prefix}{key} is missing")
        return members

    def open_members(self, *required: str) -> dict[str, "Field"]:
        """Return the members of another program's object. Any key is allowed, and null counts as absent."""
        if not isinstance(self.value, dict):
            self.refuse("must be an object")
        given = {key: value for key, value in self.value.items() if value is not None}
        return Field(given, self.path).members(*required, optional=given)

    def items(self, count: int | None = None) -> list["Field"]:
        if not isinstance(self.value, list):
            self.refuse("must be a list")
        if count is not None and len(self.value) != count:
            self.refuse(f"must have {count} items")
        return [Field(value, f"{self.path}[{index}]") for index, value in enumerate(self.value)]

    def text(self) -> str:
        if not isinstance(self.value, str) or not self.value.strip():
            self.refuse("must be text, and not empty")
        return self.value

    def choice(self, *choices: str) -> str:
        if self.value not in choices:
            self.refuse(f"must be one of {', '.join(choices)}")
        return self.text()

    def flag(self) -> bool:
        if not isinstance(self.value, bool):
            self.refuse("must be true or false")
        return self.value

    def number(self, low: float = -math.inf, high: float = math.inf) -> float:
        if isinstance(self.value, bool) or not isinstance(self.value, int | float):
            self.refuse("must be a number")
        if not low <= self.value <= high or abs(self.value) == math.inf:
            self.refuse(f"must be a finite number from {low:g} to {high:g}")
        return self.value

    def positive(self, at_most: float = math.inf) -> float:
        if self.number() <= 0:
            self.refuse("must be above 0")
        return self.number(0, at_most)

    def whole_number(self, low: int, high: float = math.inf) -> int:
        number = self.number(low, high)
        if number != int(number):
            self.refuse("must be a whole number")
        return int(number)
