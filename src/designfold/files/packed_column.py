"""Compact storage for a long column of cells."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any


class PackedColumn(Sequence[Any]):
    """A sequence of cells that stores each chunk of text cells as the lines of one string.

    Splitting such strings is faster than traversing a million separate string objects.
    """

    def __init__(self) -> None:
        self._chunks: list[str | Sequence[Any]] = []
        self._chunk_starts = [0]
        self._cached_chunk: tuple[int, Sequence[Any]] = (-1, ())  # the index and the cells of the last one unpacked

    def extend(self, cells: Sequence[Any]) -> None:
        """Append `cells` as one chunk."""
        if cells:
            self._chunks.append(join_cells(cells) or cells)
            self._chunk_starts.append(len(self) + len(cells))

    def __len__(self) -> int:
        return self._chunk_starts[-1]

    def __iter__(self) -> Iterator[Any]:
        return chain.from_iterable(map(_unpack_chunk, self._chunks))

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice):
            return tuple(self)[row]
        row = range(len(self))[row]
        chunk_index = bisect_right(self._chunk_starts, row) - 1
        cached_index, cells = self._cached_chunk
        if cached_index != chunk_index:
            cells = _unpack_chunk(self._chunks[chunk_index])
            self._cached_chunk = (chunk_index, cells)
        return cells[row - self._chunk_starts[chunk_index]]


def _unpack_chunk(chunk: str | Sequence[Any]) -> Sequence[Any]:
    return chunk.split("\n") if isinstance(chunk, str) else chunk


def join_cells(cells: Sequence[Any]) -> str | None:
    """Join `cells` with newlines, or return None unless each is a single line of text."""
    is_packed = isinstance(cells, PackedColumn) and all(isinstance(chunk, str) for chunk in cells._chunks)
    try:
        text = "\n".join(cells._chunks if is_packed else cells)  # type: ignore[attr-defined]
    except TypeError:
        return None
    return text if is_packed or text.count("\n") == len(cells) - 1 else None
