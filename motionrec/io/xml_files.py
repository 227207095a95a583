"""XML that expands no entities and knows its line numbers."""

import html
import math
import re
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from xml.etree import ElementTree
from xml.parsers import expat

from motionrec.core.errors import InputError
from motionrec.io.files import FORMAT_VERSION, atomic
from motionrec.io.labels import check_size

MAX_DEPTH = 100


class XmlFile:
    """Tags and attribute names are in lower case. A `.zip` stands for the one XML file in it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lines: dict[ElementTree.Element, int] = {}
        self.root = self._parse(_content(path))

    def place(self, element: ElementTree.Element) -> str:
        return f"line {self._lines[element]}"

    def error(self, element: ElementTree.Element, problem: str, remedy: str = "Correct it.") -> InputError:
        return InputError(problem, file=self.path, place=self.place(element), remedy=remedy)

    def number(self, element: ElementTree.Element, attribute: str | None = None) -> float:
        """The value of an attribute, or of the element's text."""
        text = element.get(attribute) if attribute else element.text
        try:
            if math.isfinite(value := float((text or "").replace(",", "."))):
                return value
        except ValueError:
            pass
        wrong = "is missing" if text is None else f"is {text[:40]!r}, not a number"
        raise self.error(element, f"the {attribute or 'value'} of <{element.tag}> {wrong}")

    def _parse(self, content: bytes) -> ElementTree.Element:
        parser, builder, depth = expat.ParserCreate(), ElementTree.TreeBuilder(), 0

        def refuse(problem: str, remedy: str) -> None:
            raise InputError(problem, file=self.path, place=f"line {parser.CurrentLineNumber}", remedy=remedy)

        def start(tag: str, attributes: dict[str, str]) -> None:
            nonlocal depth
            if (depth := depth + 1) > MAX_DEPTH:
                refuse(f"elements are nested over {MAX_DEPTH} deep", "Export the labels again.")
            element = builder.start(tag.lower(), {name.lower(): value for name, value in attributes.items()})
            self._lines[element] = parser.CurrentLineNumber

        def end(tag: str) -> None:
            nonlocal depth
            depth -= 1
            builder.end(tag.lower())

        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = start, end
        parser.CharacterDataHandler = builder.data
        parser.EntityDeclHandler = lambda *_: refuse("XML entities are not read", "Remove the DOCTYPE.")
        blank = len(content) - len(content.lstrip()) if b"\0" not in content[:4] else 0
        try:
            parser.Parse(content[blank:], True)
        except InputError:
            raise
        except (expat.ExpatError, LookupError, ValueError):
            raise InputError(
                f"is not well-formed XML ({expat.ErrorString(parser.ErrorCode)})",
                file=self.path,
                place=f"line {parser.ErrorLineNumber}, column {parser.ErrorColumnNumber + 1}",
                remedy="Repair it there, or export it again as UTF-8.",
            ) from None
        return builder.close()


def _content(path: Path) -> bytes:
    if path.suffix.lower() != ".zip":
        check_size(path, path.stat().st_size)
        return path.read_bytes()
    try:
        with zipfile.ZipFile(path) as archive:
            members = [m for m in archive.infolist() if Path(m.filename).match("[!.]*.xml")]
            if len(members) != 1:
                raise InputError(f"holds {len(members)} XML files, not one", file=path, remedy="Unpack it.")
            check_size(path, members[0].file_size)
            return archive.read(members[0])
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"cannot be unpacked ({error})", file=path, remedy="Download it again.") from None


def escaped(text: str) -> str:
    """Fit for an attribute or an element. XML cannot hold control characters, so they become spaces."""
    return html.escape(re.sub(r"[\x00-\x1f]", " ", text))


def write_xml(path: Path, lines: Iterable[str]) -> None:
    """Streams the lines, which is several times as fast as building a tree of every box."""
    with atomic(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        file.write(f'<?xml version="1.0" encoding="utf-8"?>\n<!-- format_version {FORMAT_VERSION} -->\n')
        file.writelines(f"{line}\n" for line in lines)
