"""A request's text fields, and its uploaded clips, which stay on disk while they are needed."""

import errno
import re
import shutil
import sys
import tempfile
import traceback
from collections.abc import Container
from contextlib import suppress
from pathlib import Path
from typing import Self

from filelock import BaseFileLock, FileLock
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import Request

from reelkeep.core.errors import DataError, ReelkeepError, SettingsError
from reelkeep.core.text import counted
from reelkeep.data.clips import class_name

MOST_FILES = 500  # Each holds a file open while it arrives.
OPEN_FILES = 4096
PREFIX, LOCK = "reelkeep-upload-", "in-use"
MOST_FIELDS = 16
MOST_NAME_CHARACTERS = 200
SWITCHES = {"true": True, "1": True, "false": False, "0": False}


class Fields(dict[str, str]):
    @classmethod
    async def of(cls, request: Request) -> Self:
        """Read a form that has no files. A request without a form has no fields."""
        async with request.form(max_files=0, max_fields=MOST_FIELDS) as form:
            return cls({key: str(value) for key, value in form.items()})

    def switch(self, key: str) -> bool | None:
        if key in self and self[key].lower() not in SWITCHES:
            raise SettingsError(f"{key} must be true or false.")
        return SWITCHES.get(self.get(key, "").lower())

    def seconds(self, key: str) -> float | None:
        try:
            return float(self[key]) if self.get(key) else None
        except ValueError:
            raise SettingsError(f"{key} must be a number of seconds.") from None

    def new_class_name(self, key: str) -> str:
        if not 0 < len(name := class_name(self.get(key, ""))) <= MOST_NAME_CHARACTERS:
            raise DataError(
                f"Name the class in the field {key}, in 1 to {MOST_NAME_CHARACTERS} characters."
            )
        return name


class Uploads:
    """A request's files and its other fields.

    The files are saved under generated names with no suffix, so that none is read as a list file.
    """

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix=PREFIX)
        self._lock = _lock_of(Path(self._folder.name))
        self._lock.acquire()
        self.names: dict[Path, str] = {}
        self.fields = Fields()

    @classmethod
    async def of(cls, request: Request, most: int = MOST_FILES) -> Self:
        uploads = cls()
        try:
            async with request.form(max_files=MOST_FILES, max_fields=MOST_FIELDS) as form:
                for key, value in form.multi_items():
                    if isinstance(value, str):
                        uploads.fields[key] = value
                    else:
                        await run_in_threadpool(uploads._keep, value)
            if not 0 < len(uploads.names) <= most:
                wanted = "one video" if most == 1 else f"up to {counted(most, 'video')}"
                raise DataError(
                    f"Upload {wanted} as multipart/form-data.", "Paths and URLs are not read."
                )
        except BaseException as error:
            if not isinstance(error, OSError):
                uploads.delete()
                raise
            traceback.clear_frames(error.__traceback__)  # Its frames may hold the parser's files.
            uploads.delete()
            crowded = error.errno in (errno.EMFILE, errno.ENFILE)
            remedy = "Send fewer files at a time" if crowded else "Make room on the server"
            cause = f"The upload cannot be stored: {error.strerror}. {remedy}."
            raise HTTPException(413, cause) from None
        return uploads

    @property
    def paths(self) -> list[Path]:
        return list(self.names)

    def named(self, text: str) -> str:
        """Replace the temporary paths in a text by the names of the uploaded files."""
        ours = re.escape(str(Path(self._folder.name) / "upload-")) + r"\d+"
        return re.sub(ours, lambda match: self.names[Path(match[0])], text)

    def named_error(self, error: ReelkeepError) -> ReelkeepError:
        """Return the error with the names of the uploaded files, and its remedies unworded."""
        about = error.input and self.named(error.input)
        return ReelkeepError(self.named(error.cause), *error.remedies, input=about)

    def positions(self, inputs: Container[str]) -> list[int]:
        """Return the positions in the request, from 0, of the files with these temporary paths."""
        return [position for position, path in enumerate(self.names) if str(path) in inputs]

    def delete(self) -> None:
        self._lock.release()
        self._folder.cleanup()

    def _keep(self, upload: UploadFile) -> None:
        path = Path(self._folder.name) / f"upload-{len(self.names):04}"
        self.names[path] = upload.filename or "upload"
        with path.open("wb") as file:
            shutil.copyfileobj(upload.file, file)


def allow_open_files() -> None:
    """Raise the limit on open files, which macOS sets too low for one large request."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(OPEN_FILES, hard)
        if soft != resource.RLIM_INFINITY and soft < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def delete_abandoned() -> None:
    """Delete the uploads of servers that were killed. Those of a running server are locked."""
    for lock in Path(tempfile.gettempdir()).glob(f"{PREFIX}*/{LOCK}"):
        if not (lock.parent.is_symlink() or lock.is_symlink()):
            with suppress(OSError):  # It is in use, or another user's.
                with _lock_of(lock.parent):
                    pass
                shutil.rmtree(lock.parent)


def _lock_of(folder: Path) -> BaseFileLock:
    return FileLock(folder / LOCK, timeout=0, thread_local=False)
