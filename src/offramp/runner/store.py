"""Finished runs, in one SQLite file of bounded size. Whatever is wrong with it costs only time.

It has a plain journal, since a write-ahead log cannot be shared over NFS. Each result has a checksum
that covers its key, so not even a file system with faulty locks can give a wrong one.
"""

import hashlib
import os
import sqlite3
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, contextmanager, suppress

from offramp.errors import tell
from offramp.storage import cache_folder, sealed, unsealed

MAX_BYTES = 2_000_000_000
WAIT_S = 60  # for another command's write
_NOT_DAMAGE = sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN
_SETUP = """
PRAGMA synchronous = OFF;
PRAGMA cell_size_check = ON;
CREATE TABLE IF NOT EXISTS runs (name BLOB UNIQUE, day_used INTEGER, content BLOB);
CREATE INDEX IF NOT EXISTS by_use ON runs (day_used);
"""
_BYTES_USED = """
SELECT (page_count - freelist_count) * page_size
FROM pragma_page_count, pragma_freelist_count, pragma_page_size
"""
_LOOK_UP = "SELECT day_used, CAST(content AS BLOB) FROM runs WHERE name = ?"
_DROP_STALEST = "DELETE FROM runs WHERE rowid = (SELECT rowid FROM runs ORDER BY day_used, rowid LIMIT 1)"


class Store:
    def __init__(self) -> None:
        self.file = cache_folder("runs") / "results-1.sqlite"  # the number is the format's
        self.has_told = False

    def get(self, keys: Collection[str]) -> dict[str, bytes]:
        """The results that are stored and whole."""
        found, stale, today = {}, [], _today()
        if keys:
            with suppress(OSError), self._opened() as database:
                database.execute("BEGIN")
                for key in keys:
                    name = _name(key)
                    for day, stored in database.execute(_LOOK_UP, (name,)):
                        if (content := unsealed(stored or b"") or b"").startswith(name):
                            found[key] = content[len(name) :]
                            stale += [(today, name)] if day != today else []
                database.commit()  # a reader that turns writer does not wait for others
                database.executemany("UPDATE runs SET day_used = ? WHERE name = ?", stale)
        return found

    def put(self, results: Mapping[str, bytes]) -> None:
        """Past the limit, those that have gone unused for longest make room."""
        rows = [(name := _name(key), _today(), sealed(name + result)) for key, result in results.items()]
        if not rows:
            return
        try:
            with self._opened() as database:
                database.executemany("REPLACE INTO runs VALUES (?, ?, ?)", rows)
                if any(database.execute(_LOOK_UP, row[:1]).fetchone() != row[1:] for row in rows):
                    raise sqlite3.DatabaseError("it was damaged")  # in a way that SQLite does not notice
                while database.execute(_BYTES_USED).fetchone()[0] > MAX_BYTES:
                    if not database.execute(_DROP_STALEST).rowcount:
                        break
        except OSError as error:
            if not self.has_told:
                tell(f"some finished runs are used now but not kept in {self.file.parent}: {error}")
            self.has_told = True

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        """A connection, held only for a moment, so that any command may replace a damaged file."""
        self.file.parent.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(self.file, WAIT_S)) as database, database:
                database.executescript(_SETUP)
                yield database
        except (sqlite3.Error, UnicodeDecodeError) as error:  # the latter if its message quotes the damage
            is_damage = getattr(error, "sqlite_errorcode", 0) & 0xFF not in _NOT_DAMAGE
            if is_damage and os.access(self.file, os.W_OK):
                self.file.unlink()
            raise OSError(error) from error


def _name(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()[:16]


def _today() -> int:
    return int(time.time() // 86_400)
