"""Text files, and names as people spell them."""

import logging
import re
import unicodedata
from functools import lru_cache
from pathlib import Path

from motionrec.core.errors import InputError
from motionrec.io.files.guards import MAX_BYTES, check_file

logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # It warns of every empty file.


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    """With its accents composed, as they are everywhere but on macOS."""
    from bs4 import UnicodeDammit

    check_file(path, limit)
    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    if "\0" in text:
        raise InputError("this is not text", file=path, remedy="Save it as UTF-8, or a table as .xlsx.")
    return unicodedata.normalize("NFC", text)


def read_lines(path: Path) -> list[str]:
    """The lines that are neither blank nor `# comments`, without their padding."""
    lines = map(tidy_name, read_text(path).splitlines())
    return [line for line in lines if line and not line.startswith("# ")]


@lru_cache(4096)  # The same few headings are looked up in row after row.
def key(text: str) -> str:
    """A heading without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", text.casefold())


def tidy_name(name: str) -> str:
    """With single plain spaces, and composed accents."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def plain_name(name: str) -> str:
    """For comparing names, since people and Windows ignore case."""
    return tidy_name(name).casefold()


def file_named(folder: Path, name: str) -> Path | None:
    """The file `name`, or `Name`, `NAME` and the like. Listing a large folder for each file would be slow."""
    stem, suffix = Path(name).stem, Path(name).suffix
    stems = (stem, stem.capitalize(), stem.upper())
    paths = (folder / f"{start}{end}" for start in stems for end in (suffix, suffix.upper()))
    return next((path for path in paths if path.is_file()), None)
