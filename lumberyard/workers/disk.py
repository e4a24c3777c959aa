"""A worker's folder on its host's disk. It outlasts the process, so a restarted worker finds its share there."""

import os
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path

_PREFIX = "lumberyard-worker-"
_ABANDONED_SECONDS = 120  # in which no process has used a folder. Restarting a stalled worker takes over 30.


class WorkerFolder:
    def __init__(self, name: str) -> None:
        """All processes of one worker have the same name, and no other worker has it."""
        self.path = Path(tempfile.gettempdir(), _PREFIX + name)
        self._is_deleted = False
        self.look_after()
        # What workers have filled counts as free, or a restarted one would have less room than it had.
        self.room = (shutil.disk_usage(self.path.parent).free + sum(map(_bytes_in, self._all()))) // 2

    def look_after(self) -> None:
        """Mark this folder as in use, and delete those of workers that were killed and never came back."""
        if self._is_deleted:
            return
        with suppress(OSError):  # then the first page that is kept there will say why
            self.path.mkdir(0o700, exist_ok=True)
            os.utime(self.path)
        for path in self._all():
            with suppress(OSError):
                if time.time() - path.stat().st_mtime > _ABANDONED_SECONDS:
                    shutil.rmtree(path)

    def delete(self) -> None:
        self._is_deleted = True
        shutil.rmtree(self.path, ignore_errors=True)

    def _all(self) -> list[Path]:
        return list(self.path.parent.glob(_PREFIX + "*"))


def _bytes_in(folder: Path) -> int:
    """Return the disk space that a folder's sparse files take, or as much of it as could be counted."""
    size = 0
    with suppress(OSError):
        for path in folder.iterdir():
            size += path.stat().st_blocks * 512
    return size
