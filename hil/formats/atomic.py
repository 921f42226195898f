"""File access: plain messages for what the system refuses, and writes that never leave a damaged file."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from hil.errors import InputError

_DRAFT = ".hil-draft-"
_TOKEN_LENGTH = 12


@contextmanager
def _explained(verb: str, path: Path) -> Iterator[None]:
    """Turn what the system refuses inside the block into an `InputError` that names `path`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be {verb}: {error.strerror or error}") from error


readable, writing = partial(_explained, "read"), partial(_explained, "written")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path beside `path`, which takes its place only if the block succeeds."""
    target = path.resolve()  # writes through a link, and does not replace it
    with writing(path):  # before the draft, whose lock would be made beside the device
        if path.exists() and not (path.is_file() or path.is_dir()):
            raise OSError("it is a device or a pipe; name a file")
    with writing(path), _draft(target.parent, target.name) as temporary:
        temporary.touch()
        yield temporary
        sync(temporary)  # some disks say only now that they are full
        with suppress(OSError):
            shutil.copymode(target, temporary)
        temporary.replace(target)


@contextmanager
def replacing_together(folder: Path, last: str) -> Iterator[Path]:
    """Yield a folder for drafts, which all move into `folder` only if the block succeeds.

    The file named `last` goes first and comes last, so a folder that has it is never half old and half new.
    """
    with writing(folder), _draft(folder, "folder") as drafts:
        drafts.mkdir()
        try:
            yield drafts
        except InputError as error:
            error.args = (str(error).replace(str(drafts), str(folder)),)
            raise
        (folder / last).unlink(missing_ok=True)
        for draft in sorted(drafts.iterdir(), key=lambda draft: draft.name == last):
            draft.replace(folder / draft.name)


@contextmanager
def updating(path: Path) -> Iterator[None]:
    """Hold a lock on `path`, so that no other process writes it between a read and a write of ours."""
    from filelock import FileLock

    target = path.resolve()
    with writing(path):
        target.parent.stat()  # the lock would make a missing folder
        # The lock's file stays: with it removed, a waiting process and a new one could both get a lock.
        lock = FileLock(target.with_name(f".{target.name}.lock"), mode=0o666).acquire()
    with lock:
        yield


def sync(path: Path) -> None:
    """Return once the file's content is on the disk."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def sync_folder(folder: Path) -> None:
    """Return once the folder's list of files is on the disk, where the system can say so."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def remove_abandoned_drafts(folder: Path) -> None:
    """Remove the drafts that killed commands left in `folder`. A running command holds a lock on its own."""
    for draft in list(folder.glob(f"{_DRAFT}{'?' * _TOKEN_LENGTH}-*")):
        with suppress(OSError), _owning(draft):
            pass


@contextmanager
def _draft(folder: Path, name: str) -> Iterator[Path]:
    """Yield an unused hidden path that ends in `name`, and remove whatever is there afterwards."""
    folder.stat()  # the lock would make a missing folder
    draft = folder / f"{_DRAFT}{secrets.token_hex(_TOKEN_LENGTH // 2)}-{name[-100:]}"
    with _owning(draft):
        yield draft


@contextmanager
def _owning(draft: Path) -> Iterator[None]:
    """Lock a draft for the block, then remove it. Raises `TimeoutError` if another process has the lock."""
    from filelock import FileLock

    lock = draft.with_name(f"{draft.name[: len(_DRAFT) + _TOKEN_LENGTH]}.lock")
    held = FileLock(lock, timeout=0, thread_local=False).acquire()
    try:
        with held:
            try:
                yield
            finally:
                with suppress(OSError):
                    shutil.rmtree(draft) if draft.is_dir() else draft.unlink()
    finally:
        with suppress(OSError):
            lock.unlink()
