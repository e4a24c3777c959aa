"""Reading the rows of a SQL query, through Apache Arrow's database connectors (ADBC)."""

from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from lumberyard._util.addresses import Address
from lumberyard._util.extras import import_extra
from lumberyard.errors import InputError, LocationError, LumberyardError
from lumberyard.readers.assembly.joining import Part
from lumberyard.readers.files.dispatch import as_parts
from lumberyard.readers.files.temporary import temporary_folder
from lumberyard.readers.formats.frames import read_parquet
from lumberyard.readers.servers.base import ServerQuery
from lumberyard.readers.source import Source

_SCHEMES = ("postgresql", "postgres", "sqlite")
_CONNECT_SECONDS = 10
_SQLITE_BATCH_ROWS = 1 << 20  # its columns have no types, so the driver takes them from the first batch


class SQL(ServerQuery):
    """The rows of a SQL query, as data for `build` and `append`. They are read as any table is. Needs the `sql` extra.

    Args:
        url: postgresql://user:password@host:5432/database, or sqlite:///file.db. PGPASSWORD and ~/.pgpass apply.
        query: One statement that returns rows. It cannot change the database.
    """

    def __init__(self, url: str, query: str) -> None:
        super().__init__(Address(url, _SCHEMES, "postgresql://user@host:5432/database or sqlite:///file.db"), query)

    def read(self, source: Source) -> list[Part]:
        # A table may be read more than once, and the query must run only once. So its rows wait in a file.
        with temporary_folder() as folder:
            path = Path(folder, "rows.parquet")
            if self._save_rows(path):
                series = list(read_parquet(replace(source, path=path, is_temporary=True)))
                return as_parts(source, series, after_source=source.options.name is not None)
        if not source.reading.is_appending:
            raise source.holds_nothing("has no rows for this query. Check its conditions.")
        source.warn("it has no rows for this query")
        return []

    def _save_rows(self, path: Path) -> int:
        """Write the query's rows to a Parquet file, a batch at a time. Returns how many there are."""
        arrow = import_extra("pyarrow", "sql")
        manager = import_extra("adbc_driver_manager", "sql")
        kind: type[LumberyardError] = LocationError
        message = "Cannot connect to {}: {}. Check the address, the user and the password."
        try:
            with self._connect() as connection, connection.cursor() as cursor:
                kind = InputError
                message = "{} could not answer the query: {}. Correct the SQL, or CAST the column that it names."
                if self.address.scheme == "sqlite":
                    cursor.adbc_statement.set_options(**{"adbc.sqlite.query.batch_rows": str(_SQLITE_BATCH_ROWS)})
                else:
                    cursor.execute("SET TRANSACTION READ ONLY")
                # The driver may put brackets round the query, and a comment on its last line would swallow one.
                cursor.execute(self.query.strip().rstrip(";") + "\n")
                return _write_batches(cursor.fetch_record_batch(), path)
        except (manager.Error, arrow.ArrowException, OSError) as error:
            cause = self.address.without_secrets(error)
        raise kind(message.format(self.address, cause))  # out here, since the driver's error may hold the password

    def _connect(self) -> Any:
        address = self.address
        if address.scheme == "sqlite":
            path = quote(unquote(address.path.removeprefix("/")))
            return import_extra("adbc_driver_sqlite.dbapi", "sql").connect(f"file:{path}?mode=ro")
        url = address.url(with_login=True)
        if "connect_timeout=" not in address.parameters:
            url += f"{'&' if address.parameters else '?'}connect_timeout={_CONNECT_SECONDS}"
        return import_extra("adbc_driver_postgresql.dbapi", "sql").connect(url)


def _write_batches(reader: Any, path: Path) -> int:
    """Write Arrow batches to a Parquet file, and return the number of rows. A NUMERIC comes as text, and is parsed."""
    arrow = import_extra("pyarrow", "sql")
    parquet = import_extra("pyarrow.parquet", "sql")
    names = reader.schema.names
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"The query has several columns named {repeated[0]!r}. Name each with AS.")
    schema = arrow.schema(
        [(field.name, arrow.float64() if _is_numeric(field) else field.type) for field in reader.schema]
    )
    rows = 0
    with parquet.ParquetWriter(path, schema, compression="none") as writer:
        for batch in reader:
            columns = [getattr(column, "storage", column) for column in batch.columns]
            writer.write_batch(arrow.record_batch(columns, names=names).cast(schema))
            rows += batch.num_rows
    return rows


def _is_numeric(field: Any) -> bool:
    return (field.metadata or {}).get(b"ADBC:postgresql:typname") == b"numeric"
