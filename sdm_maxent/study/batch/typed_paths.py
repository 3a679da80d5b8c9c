"""Paths as the user typed them. A study needs absolute ones, which its results must not tell."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self


@dataclass(frozen=True)
class TypedPaths:
    short: dict[str, str]  # for each folder, what stands in its place

    @classmethod
    def of(cls, base: Path, out: Path) -> Self:
        """`base` is the folder from which the study's paths start."""
        names = {Path.home(): "~", out: out.name, base: "."}
        if base in out.parents:
            names[out] = out.relative_to(base).as_posix()
        spellings = {
            spelling: name
            for folder, name in names.items()
            if folder != folder.parent
            for spelling in (str(folder), folder.as_posix(), os.path.realpath(folder))
        }
        return cls(dict(sorted(spellings.items(), key=lambda pair: -len(pair[0]))))

    def __call__(self, value: Any) -> Any:
        """The value with each path in it shortened, at any depth."""
        if isinstance(value, dict):
            return {self(key): self(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [self(each) for each in value]
        if not isinstance(value, str) or not any(folder in value for folder in self.short):
            return value
        folders = "|".join(map(re.escape, self.short))
        return re.sub(rf"(?<![\w.-])({folders})([/\\]|(?![\w-]))", self._shortened, value)

    def _shortened(self, found: re.Match[str]) -> str:
        name, slash = self.short[found[1]], found[2]
        return "" if name == "." and slash else name + slash
