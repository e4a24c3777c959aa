"""Files on S3 and HDFS: listing them, and downloading one at a time for the readers."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple, Protocol

from lumberyard._util.extras import import_extra
from lumberyard.errors import InputError, LumberyardError
from lumberyard.readers.files.temporary import temporary_folder

_BLOCK_BYTES = 1 << 23


class Entry(NamedTuple):
    path: str  # from the root of its bucket or file system, without a slash at either end
    is_folder: bool


class Server(Protocol):
    remedy: str

    def find(self, path: str) -> Entry | None: ...

    def entries_in(self, folder: str, is_recursive: bool) -> list[Entry]: ...

    def open(self, path: str) -> IO[bytes]: ...


class _S3:
    """A bucket, through Arrow, which takes its credentials, region and endpoint from where AWS's own tools do."""

    remedy = "Check the URL, the credentials (such as AWS_ACCESS_KEY_ID), AWS_REGION and, off AWS, AWS_ENDPOINT_URL."

    def __init__(self, bucket: str) -> None:
        self._arrow = import_extra("pyarrow.fs", "s3")
        self._files = self._arrow.SubTreeFileSystem(bucket, self._arrow.FileSystem.from_uri(f"s3://{bucket}")[0])

    def find(self, path: str) -> Entry | None:
        kind = self._files.get_file_info(path).type
        return None if kind == self._arrow.FileType.NotFound else Entry(path, kind == self._arrow.FileType.Directory)

    def entries_in(self, folder: str, is_recursive: bool) -> list[Entry]:
        listed = self._files.get_file_info(self._arrow.FileSelector(folder, recursive=is_recursive))
        return [Entry(one.path, not one.is_file) for one in listed]

    def open(self, path: str) -> IO[bytes]:
        return self._files.open_input_stream(path, compression=None)


class _Hdfs:
    """A cluster, through a client that speaks HDFS's own protocol, and so needs neither Java nor libhdfs."""

    remedy = "Check the URL, with the name node's port, and HADOOP_CONF_DIR and HADOOP_USER_NAME."

    def __init__(self, name_node: str) -> None:
        url = f"hdfs://{name_node}" if name_node else None
        settings = {"dfs.client.failover.max.attempts": "4"}  # by default, a wrong address is tried for minutes
        self._client = import_extra("hdfs_native", "hdfs").Client(url, settings)

    def find(self, path: str) -> Entry | None:
        try:
            return Entry(path, self._client.get_file_info(f"/{path}").isdir)
        except FileNotFoundError:
            return None

    def entries_in(self, folder: str, is_recursive: bool) -> list[Entry]:
        return [Entry(one.path.strip("/"), one.isdir) for one in self._client.list_status(f"/{folder}", is_recursive)]

    def open(self, path: str) -> IO[bytes]:
        return self._client.read(f"/{path}")


_SERVERS: dict[str, type[_S3 | _Hdfs]] = {"s3": _S3, "s3a": _S3, "hdfs": _Hdfs}


class RemoteFile(NamedTuple):
    """A file, folder or glob that a URL names."""

    scheme: str
    authority: str  # a bucket, or a name node
    path: str
    companions: tuple[str, ...] = ()  # the names of files beside it that its reader opens too

    @classmethod
    def parse(cls, url: str) -> "RemoteFile":
        """Split a URL. As in Hadoop's and AWS's tools, its path is not percent-encoded, and may hold ? and #."""
        scheme, _, rest = url.partition("://")
        authority, _, path = rest.partition("/")
        # The rest of a URL that is refused may hold a password, so it is not repeated.
        if scheme.lower() not in _SERVERS:
            raise InputError(
                f"{scheme}://... is a URL that cannot be read. Use s3:// or hdfs://, or download or mount the data."
            )
        is_s3 = _SERVERS[scheme.lower()] is _S3
        if set(authority) & set("@?#*" + ":" * is_s3) or (is_s3 and not authority):
            raise InputError(
                f"Write {scheme}://{'BUCKET' if is_s3 else 'HOST:PORT'}/PATH. Credentials and other settings come "
                "from the environment, not from the URL."
            )
        return cls(scheme.lower(), authority, path.strip("/"))

    def __str__(self) -> str:
        return f"{self.scheme}://{self.authority}/{self.path}"

    @contextmanager
    def server(self) -> Iterator[Server]:
        """Yield the file's server. Its failures in the block become errors that name the file."""
        try:
            yield _connected(self.scheme, self.authority, os.getpid())
        except LumberyardError:
            raise
        except (OSError, RuntimeError, ValueError) as error:
            cause = str(error).partition("\n")[0][:300].rstrip(".")
            raise InputError(f"Cannot read {self}: {cause}. {_SERVERS[self.scheme].remedy}") from error

    def download_to(self, target: Path) -> None:
        with self.server() as server, server.open(self.path) as stream:
            try:
                with target.open("wb") as file:
                    shutil.copyfileobj(stream, file, _BLOCK_BYTES)
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                    raise
                raise InputError(f"There is no room to download {self}. Set TMPDIR to a folder that has.") from error

    @contextmanager
    def downloaded(self) -> Iterator[Path]:
        """Yield the path of a temporary copy, which has its companions beside it."""
        path = PurePosixPath(self.path)
        with temporary_folder() as folder:
            for name in (path.name, *self.companions):
                self._replace(path=self.path.removesuffix(path.name) + name).download_to(Path(folder, name))
            yield Path(folder, path.name)


@lru_cache(maxsize=16)
def _connected(scheme: str, authority: str, process: int) -> Server:
    """Return a client. A forked child, being another `process`, does not share its parent's."""
    return _SERVERS[scheme](authority)
