"""Arrow messages from callers to tables, and forecasts for them."""

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa

from poissa.client.arrow import MAX_BATCH_CELLS, MAX_BATCH_ROWS, encode_chunks
from poissa.errors import InputError
from poissa.model import Model, Request
from poissa.model.answers import Answers, find_column
from poissa.model.arrays import Array
from poissa.reprs import brief_repr
from poissa.server.arrow_size import DecodedSize
from poissa.server.budget import REPLY_COPIES
from poissa.server.records import MAX_ANSWERS
from poissa.server.refusal import over_limit
from poissa.server.served import Served
from poissa.server.spells import derive_history
from poissa.tables.cells import as_text
from poissa.v1 import absence_pb2 as pb

MAX_COLUMN_NAMES = 20_000
# These two bound what a stalled stream holds, and the work that outlives a cancelled call.
_BLOCK_ANSWERS = 400_000  # read from a message at a time
_SLICE_BYTES = 2 * 2**20  # of forecasts; smaller slices are slower
_AS_THEY_ARE = (pa.types.is_null, pa.types.is_boolean, pa.types.is_integer, pa.types.is_floating)


def match_columns(model: Model, names: Sequence[str]) -> pb.MatchColumnsResponse:
    if len(names) > MAX_COLUMN_NAMES:
        raise over_limit("TOO_MANY_COLUMNS", f"a table has at most {MAX_COLUMN_NAMES:,} columns")
    positions = pd.DataFrame(np.arange(len(names))[None], columns=list(names))
    reply = pb.MatchColumnsResponse()
    id_column = model.questionnaire.id_column
    if id_column and (ids := find_column(positions, id_column)) is not None:
        reply.id_column, reply.id_position = id_column, int(ids.iloc[0])
    ignored = set(model.reader.extra_columns(positions))
    for position, name in enumerate(names):
        if name in ignored:
            reply.ignored_positions.append(position)
        elif name.strip() and not (reply.id_column and position == reply.id_position):
            reply.read_positions.append(position)
    return reply


def read_arrow(message: bytes) -> pd.DataFrame:
    """The table in a message."""
    return _to_frame(_open(message))


def _open(message: bytes) -> pa.Table:
    """A small message can describe a huge table, so each size is checked before it is taken."""
    size = DecodedSize()
    with _valid_arrow():
        size.add_stream(message)
        reader = pa.ipc.open_stream(message)
        _check_schema(reader.schema)
        table = reader.read_all()
        if table.num_rows > min(MAX_BATCH_ROWS, MAX_BATCH_CELLS // max(table.num_columns, 1)):
            limit = f"{MAX_BATCH_ROWS:,} rows and {MAX_BATCH_CELLS:,} cells"
            raise over_limit("TOO_MANY_RECORDS", f"a message holds at most {limit}")
        table.validate(full=True)
        size.add_shared_text(table)
    return table


def _to_frame(table: pa.Table) -> pd.DataFrame:
    with _valid_arrow():
        plain = pa.table(list(map(_plain, table.columns)), names=table.column_names)
        frame: pd.DataFrame = plain.to_pandas(use_threads=False)
    return frame


@contextmanager
def _valid_arrow() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, OverflowError, struct.error):
        raise InputError("arrow_ipc is not a valid Arrow IPC stream") from None


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Numbers as they are, and any other cell as text, by the rules for Parquet files."""
    if pa.types.is_dictionary(column.type):
        if pa.types.is_floating(column.type.value_type):
            return column.cast(column.type.value_type)  # no category can be NaN, or both 0 and -0
        # It stays encoded: written out, a few long values could fill the memory.
        chunks = []
        for chunk in column.chunks:
            values = _plain(pa.chunked_array([chunk.dictionary])).combine_chunks()
            distinct = values.dictionary_encode()  # pandas allows no null or repeated category
            chunks.append(distinct.take(chunk.indices))
        return pa.chunked_array(chunks) if chunks else pa.chunked_array([], pa.null())
    kept = column.type == pa.large_string() or any(test(column.type) for test in _AS_THEY_ARE)
    return column if kept else as_text(column)


def read_rows(model: Model, frame: pd.DataFrame, histories: Sequence[pb.History]) -> Answers:
    _check_histories(histories, len(frame))
    # Each row takes room for all of the model's questions, however few columns the table has.
    if len(frame) > (most := 2 * MAX_BATCH_CELLS // max(len(model.questionnaire.inputs), 1)):
        raise over_limit("TOO_MANY_RECORDS", f"for this model, send at most {most:,} rows at once")
    rules = model.questionnaire.register
    derived = derive_history(rules, enumerate(histories)) if histories else None
    return model.reader.read_table(frame, derived)


def _check_histories(histories: Sequence[pb.History], rows: int) -> None:
    if histories and len(histories) != rows:
        raise InputError("histories must have one entry for each row")


@brief_repr
@dataclass(frozen=True)
class Block:
    """Consecutive rows of a message, few enough to be kept while their stream is stalled."""

    served: Served
    message: pb.PredictTableRequest
    rows: slice
    is_last: bool
    answers: Answers
    observed: Array | None
    slices: list[slice]  # each is forecast at once
    held_bytes: int  # with one slice's replies

    def forecast(self, part: slice, request: Request) -> tuple[int, int, list[bytes]]:
        """A slice's number of rows, how many are refused, and its Arrow messages."""
        answers = self.answers.part(part)
        observed = None if self.observed is None else self.observed[part]
        table = _to_arrow(self.served.forecast(answers, request, observed).to_frame())
        return len(answers), len(answers.problems), [chunk for _, chunk in encode_chunks(table)]

    def in_shadow(self, observed: Array) -> Iterator[bool]:
        served = self.served

        def read(model: Model) -> Answers:
            if model is served.model:
                return self.answers
            return _read_part(model, _open(self.message.arrow_ipc), self.message, self.rows)

        return served.shadow.compare(served.model, served.version, read, observed)


def read_block(
    served: Served, message: pb.PredictTableRequest, request: Request, start: int
) -> Block:
    model, table = served.model, _open(message.arrow_ipc)
    _check_histories(message.histories, table.num_rows)
    observed = _observed_days(message.observed_days, table.num_rows)
    rows = slice(start, start + max(_BLOCK_ANSWERS // max(len(model.questionnaire.inputs), 1), 1))
    answers = _read_part(model, table, message, rows)
    observed = None if observed is None else observed[rows].copy()
    sizes = _row_bytes(model, answers, request)
    # Outcomes are scored by pmfs, which take room though they are not sent.
    unsent = observed is not None and not request.pmf
    totals = np.cumsum(sizes + unsent * 2 * (model.questionnaire.response.max_days + 1))
    starts = np.flatnonzero(np.diff(totals // _SLICE_BYTES)) + 1
    slices = [slice(*ends) for ends in pairwise([0, *starts.tolist(), len(answers)])]
    held = answers_bytes(answers) + REPLY_COPIES * min(int(sizes.sum()), _SLICE_BYTES)
    return Block(
        served, message, rows, rows.stop >= table.num_rows, answers, observed, slices, held
    )


def answers_bytes(answers: Answers) -> int:
    """The codes can be a view of a wider array, which has the items of scales too."""
    codes = answers.codes if answers.codes.base is None else answers.codes.base
    return codes.nbytes * 9 // 8 + 32 * len(answers) + 100 * len(answers.problems)


def _read_part(
    model: Model, table: pa.Table, message: pb.PredictTableRequest, rows: slice
) -> Answers:
    return read_rows(model, _to_frame(table[rows]), message.histories[rows])


def _row_bytes(model: Model, answers: Answers, request: Request) -> Array:
    """(n,) about the size of each row's forecast."""
    questionnaire = model.questionnaire
    width = 8 + len(request.quantiles) + len(request.thresholds)
    width += request.effects * 6 * len(questionnaire.questions)
    width += request.pmf * (questionnaire.response.max_days + 1)
    # A row's notes name the questions that were missing, clamped or pooled, or say why it failed.
    noted = np.isnan(model.encoding.known_codes(answers.codes)) | (answers.flags > 0)
    longest = max((len(name.encode()) + 2 for name in questionnaire.names), default=0)
    sizes = 8 * width + longest * np.count_nonzero(noted, axis=1)
    for row, problem in answers.problems.items():
        sizes[row] += len(problem.cause)
    return np.asarray(sizes)


def _to_arrow(table: pd.DataFrame) -> pa.Table:
    """As `Table.from_pandas`, which costs far more for each of what may be 500 columns."""
    numbers, texts = table.select_dtypes(float), table.select_dtypes(exclude=float)
    arrays = [pa.array(column, from_pandas=True) for column in numbers.to_numpy().T.copy()]
    arrays += [pa.array(column.array) for _, column in texts.items()]
    return pa.table(arrays, names=[*numbers.columns, *texts.columns])


def _observed_days(days: Sequence[float], rows: int) -> Array | None:
    if not days:
        return None
    if len(days) != rows:
        raise InputError("observed_days must have one entry for each row")
    observed = np.array(days)
    if np.any(np.isinf(observed) | (observed < 0)):
        raise InputError("observed_days must be 0 or more, or NaN where unknown")
    return np.asarray(np.floor(observed + 0.5))


def _check_schema(schema: pa.Schema) -> None:
    if len(schema) > MAX_ANSWERS:
        raise over_limit("TOO_MANY_COLUMNS", f"a message holds at most {MAX_ANSWERS:,} columns")
    for number, kind in enumerate(schema.types, 1):
        values = kind
        while pa.types.is_dictionary(values) or isinstance(values, pa.BaseExtensionType):
            values = values.value_type if pa.types.is_dictionary(values) else values.storage_type
        if pa.types.is_nested(values) or pa.types.is_run_end_encoded(values):
            raise InputError(f"column {number}: send numbers, text, booleans or dates")
