"""Reads slices of one Parquet file, on a disk or in a store."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from recourse_engine.places import in_store, is_remote


class ParquetFile(NamedTuple):
    """Polars would reach a store with credentials of its own, so PyArrow reads through fsspec."""

    path: Path

    @property
    def schema(self) -> dict[str, pl.DataType]:
        if not is_remote(self.path):
            return dict(self._scan().collect_schema())
        with self._opened() as file:
            return dict(pl.DataFrame(file.schema_arrow.empty_table()).schema)

    @property
    def rows(self) -> int:
        if not is_remote(self.path):
            return int(self._scan().select(pl.len()).collect().item())
        with self._opened() as file:
            return int(file.metadata.num_rows)

    def read(self, columns: Sequence[str], start: int, length: int) -> dict[str, pl.Series]:
        """Those of the columns that it has. On a disk, only the pages of the slice are decoded."""
        if is_remote(self.path):
            return self._read_row_groups(columns, start, length)
        stored = list(self.schema)
        # By place, not by name: Polars would take the name "^a.*$" for a pattern.
        places = [stored.index(name) for name in columns if name in stored]
        frame = self._scan().select(pl.nth(places)).slice(start, length).collect()
        return frame.to_dict() if places else {}

    def _read_row_groups(
        self, columns: Sequence[str], start: int, length: int
    ) -> dict[str, pl.Series]:
        with self._opened() as file:
            sizes = [file.metadata.row_group(at).num_rows for at in range(file.num_row_groups)]
            starts = np.cumsum([0, *sizes])
            groups = np.flatnonzero((starts[:-1] < start + length) & (starts[1:] > start)).tolist()
            names = [name for name in columns if name in file.schema_arrow.names]
            table = file.read_row_groups(groups, names, use_threads=False)
        table = table.slice(start - int(starts[groups[0]]) if groups else 0, length)
        return {name: pl.Series(name, table[name]) for name in names}

    def _scan(self) -> pl.LazyFrame:
        return pl.scan_parquet(self.path, glob=False, hive_partitioning=False)

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        import pyarrow as pa  # slow to import
        import pyarrow.parquet as pq

        store, name = in_store(self.path)
        try:
            with store.open(name, "rb", cache_type="none") as stream:
                yield pq.ParquetFile(stream, pre_buffer=False)
        except pa.ArrowException as error:
            raise pl.exceptions.ComputeError("not Parquet") from error
