"""Hydra's overrides as people type them. Its grammar has no accents, and reads `2024_05` as a number."""

import re
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from motionrec.core.errors import InputError

_OVERRIDE = re.compile(r"(\+{0,2}[\w.]+)=(.+)", re.ASCII)
_PATH_KEYS = re.compile(r".*(root|dir|reuse)")


def quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def as_meant(argument: str) -> str:
    """`argument`, with quotes around those of its values that Hydra would refuse or misread without."""
    match = _OVERRIDE.fullmatch(argument)
    if not match or match[2][0] in "'\"{":
        return argument
    key, value = match.groups()
    if _PATH_KEYS.fullmatch(key) and value != "null" and Path(value).expanduser().exists():
        return f"{key}={quoted(value)}"
    if _parses(value):
        return argument
    form, items = ("[{}]", value[1:-1]) if value[0] + value[-1] == "[]" else ("{}", value)
    return f"{key}=" + form.format(",".join(i if _parses(i) else quoted(i.strip()) for i in items.split(",")))


def _parses(value: str) -> bool:
    try:
        OverridesParser.create().parse_overrides([f"key={value}"])
    except HydraException:
        return False
    return True


def explained(error: Exception) -> InputError:
    """Hydra's advice for a mistyped name is to add it with a +, after which it would be ignored."""
    if unknown := re.match(r"Could not override '(.+)'\.\s+To append", str(error)):
        name = unknown[1]
        added = f", or add one of Lightning's with +{name}" if name.startswith("trainer.") else ""
        return InputError(f"there is no setting {name}", remedy=f"List the settings with --cfg job{added}.")
    return InputError(str(error).partition("Config search path:")[0].strip())
