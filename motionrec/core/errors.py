"""The one error that users see without a traceback."""

from os import PathLike


class InputError(ValueError):
    """Something that the user gave us is wrong. Reads `file: place: problem. Remedy.`"""

    def __init__(
        self, problem: str, *, file: str | PathLike[str] | None = None, place: str = "", remedy: str = ""
    ) -> None:
        message = ": ".join(str(part) for part in (file, place, problem) if part)
        super().__init__(f"{message}. {remedy}" if remedy else message)
