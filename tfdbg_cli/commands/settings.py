"""The user's settings: JSON in ~/.tfdbg_config, where tfdbg keeps the same ones."""

from __future__ import annotations

import codecs
import json
import os
from functools import cached_property
from typing import Any

import click

from tfdbg_cli.model.errors import UserError
from tfdbg_cli.model.suggest import did_you_mean
from tfdbg_cli.store.atomic import replacing

# The default of each, and its type.
SETTINGS: dict[str, tuple[Any, click.ParamType[Any]]] = {
    "graph_recursion_depth": (20, click.IntRange(min=0)),
    "mouse_mode": (True, click.BOOL),
}


class Settings:
    def __init__(self) -> None:
        self.path = os.path.expanduser("~/.tfdbg_config")

    def __getitem__(self, key: str) -> Any:
        if key not in self._stored:
            return SETTINGS[key][0]
        try:
            return _convert(key, self._stored[key])
        except UserError as error:
            raise UserError(f"{self.path}: {error}") from None

    def __setitem__(self, key: str, text: str) -> None:
        stored = {**self._stored, key: _convert(key, text)}
        try:
            with replacing(self.path) as file:
                file.write(json.dumps(stored, indent=2).encode() + b"\n")
        except OSError as error:
            raise UserError(f"cannot write {self.path}: {error.strerror}") from error
        self._stored = stored

    @cached_property
    def _stored(self) -> dict[str, Any]:
        try:
            with open(self.path, "rb") as file:
                stored = json.loads(file.read().removeprefix(codecs.BOM_UTF8).lstrip() or b"{}")
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except (OSError, ValueError, RecursionError) as error:
            raise UserError(f"cannot read {self.path}: {error}; mend or delete it") from None
        if not isinstance(stored, dict):
            raise UserError(f"{self.path} must hold a JSON object; mend or delete it")
        return stored


def _convert(key: str, value: object) -> Any:
    if key not in SETTINGS:
        hint = did_you_mean(key, SETTINGS) or f"; there are {', '.join(SETTINGS)}"
        raise UserError(f"no setting is named {key}{hint}")
    try:
        return SETTINGS[key][1].convert(str(value), None, None)
    except click.BadParameter as error:
        raise UserError(f"{key}: {error.message}") from None
