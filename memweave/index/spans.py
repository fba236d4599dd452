"""SQL with which both backends replace the rows of some lines of a file. All values in it are numbers."""

from __future__ import annotations

from memweave.core.records import FileRows, Span


def first_position(of_file: str, span: Span) -> str:
    """A query for the position of the span's first chunk. It finds no row if that is 0."""
    earlier = f"{of_file} AND start_line <= {span.first:d}"
    return f"SELECT position + 1 FROM chunks WHERE {earlier} ORDER BY position DESC LIMIT 1"


def restricted(table: str, update: FileRows, first: int) -> tuple[str, str]:
    """A condition for the rows that an update replaces, and a statement that moves the later ones, or "".

    `first` is from `first_position`. The caller adds to each a condition for the file.
    """
    if (span := update.span) is None:
        return "true", ""
    within, later = f"start_line BETWEEN {span.first + 1:d} AND {span.last:d}", f"start_line > {span.last:d}"
    more = 0  # a record's position only orders those of one line
    if table == "chunks":
        end, more = first + len(span.chunks), len(update.chunks) - len(span.chunks)
        within, later = f"position BETWEEN {first:d} AND {end - 1:d}", f"position >= {end:d}"
    moved = f"position = position + {more:d}, start_line = start_line + {span.shift:d}"
    shifting = f"UPDATE {table} SET {moved}, end_line = end_line + {span.shift:d} WHERE {later}"
    return within, shifting if more or span.shift else ""


def unused_facet(of_facet: str) -> str:
    return " AND ".join(f"NOT EXISTS (SELECT 1 FROM {t} WHERE {of_facet})" for t in ("chunks", "records"))
