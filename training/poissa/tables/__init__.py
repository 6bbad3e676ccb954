"""Users' files in and out, for every command."""

from poissa.tables.options import ReadOptions
from poissa.tables.reading import read_chunks, read_table
from poissa.tables.writing import TableWriter, write_table

__all__ = ["ReadOptions", "TableWriter", "read_chunks", "read_table", "write_table"]
