"""Cache files of named byte records: written as a stream, read in any order, and checked on every use."""

import hashlib
import os
import zipfile
from collections.abc import Callable, Iterable
from functools import lru_cache
from pathlib import Path

from motionrec.io.files import FORMAT_VERSION, atomic, locked
from motionrec.io.video import image_files


def content_key(path: Path) -> str:
    """A digest of a video file, or of a frame folder's pictures in order."""
    digest = hashlib.sha256()
    for file in image_files(path) if path.is_dir() else [path]:
        with file.open("rb") as content:
            digest.update(hashlib.file_digest(content, "sha256").digest())
    return digest.hexdigest()


def cached_records(folder: Path, key: object, records: Callable[[], Iterable[tuple[str, bytes]]]) -> Path:
    """The file for `key`, filled from `records` unless a whole one is there."""
    path = folder / f"{hashlib.sha256(repr((FORMAT_VERSION, key)).encode()).hexdigest()[:32]}.zip"
    with locked(path):
        if not _is_whole(path):
            with atomic(path) as partial, zipfile.ZipFile(partial, "w") as archive:
                archive.comment = path.name.encode()
                for name, content in records():
                    archive.writestr(name, content)
            _opened.cache_clear()
    return path


def read_record(path: Path, name: str) -> bytes:
    return _opened(path, os.getpid()).read(name)


@lru_cache(maxsize=192)  # under the 256 open files that macOS allows
def _opened(path: Path, process: int) -> zipfile.ZipFile:
    """Forked loaders would share a file position, so each process opens its own."""
    return zipfile.ZipFile(path)


def _is_whole(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.comment == path.name.encode() and archive.testzip() is None
    except Exception:  # A damaged archive can raise nearly anything.
        return False
