"""Arrow messages from callers to tables, and forecasts for them."""

import struct
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from poissa.client.arrow import MAX_BATCH_CELLS, MAX_BATCH_ROWS, encode_chunks
from poissa.errors import InputError
from poissa.model import Model, Request
from poissa.model.answers import Answers, find_column
from poissa.model.arrays import Array, blocks
from poissa.server.records import MAX_ANSWERS
from poissa.server.refusal import over_limit
from poissa.server.served import Served
from poissa.server.spells import derive_history
from poissa.tables.cells import as_text
from poissa.v1 import absence_pb2 as pb

MAX_COLUMN_NAMES = 20_000
_MAX_IPC_MESSAGES = 10_000
_SLICE_CELLS = 400_000  # of forecasts: bounds memory, and the work that outlives a cancelled call
_SLICE_ROWS = 16_384
_AS_THEY_ARE = (pa.types.is_null, pa.types.is_boolean, pa.types.is_integer, pa.types.is_floating)
_MAX_TEXT_BYTES = 256 * 2**20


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
    """The table in a message. A small message can describe a huge one, so sizes come first."""
    try:
        for number, part in enumerate(pa.ipc.MessageReader.open_stream(message)):
            if number == _MAX_IPC_MESSAGES or _is_compressed(part):
                raise InputError("arrow_ipc must be uncompressed, and in a few large batches")
        reader = pa.ipc.open_stream(message)
        _check_schema(reader.schema)
        table = reader.read_all()
        if table.num_rows > min(MAX_BATCH_ROWS, MAX_BATCH_CELLS // max(table.num_columns, 1)):
            limit = f"{MAX_BATCH_ROWS:,} rows and {MAX_BATCH_CELLS:,} cells"
            raise over_limit("TOO_MANY_RECORDS", f"a message holds at most {limit}")
        table.validate(full=True)
        if sum(map(_viewed_bytes, table.columns)) > _MAX_TEXT_BYTES:
            raise over_limit("TOO_MANY_RECORDS", "a message holds at most 256 MiB of text")
        plain = pa.table(list(map(_plain, table.columns)), names=table.column_names)
        frame: pd.DataFrame = plain.to_pandas(use_threads=False)
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, OverflowError, struct.error):
        raise InputError("arrow_ipc is not a valid Arrow IPC stream") from None
    return frame


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Numbers as they are, and any other cell as text, by the rules for Parquet files."""
    if pa.types.is_dictionary(column.type):
        # It stays encoded: written out, a few long values could fill the memory.
        chunks = []
        for chunk in column.chunks:
            values = _plain(pa.chunked_array([chunk.dictionary])).combine_chunks()
            distinct = values.dictionary_encode()  # pandas allows no null or repeated category
            chunks.append(distinct.take(chunk.indices))
        return pa.chunked_array(chunks) if chunks else pa.chunked_array([], pa.null())
    kept = column.type == pa.large_string() or any(test(column.type) for test in _AS_THEY_ARE)
    return column if kept else as_text(column)


def _viewed_bytes(column: pa.ChunkedArray) -> int:
    """The text of a view column once written out; every cell may view the same long text."""
    arrays = [getattr(chunk, "dictionary", chunk) for chunk in column.chunks]
    views = [a for a in arrays if len(a) and a.type in (pa.string_view(), pa.binary_view())]
    # A view is 16 bytes, and starts with the length of its text.
    return sum(int(np.frombuffer(a.buffers()[1], "<u4", 4 * len(a))[::4].sum()) for a in views)


def read_rows(model: Model, frame: pd.DataFrame, histories: Sequence[pb.History]) -> Answers:
    if histories and len(histories) != len(frame):
        raise InputError("histories must have one entry for each row")
    rules = model.questionnaire.register
    derived = derive_history(rules, enumerate(histories)) if histories else None
    return model.reader.read_table(frame, derived)


def forecast_slices(
    served: Served, message: pb.PredictTableRequest, request: Request
) -> Iterator[tuple[int, int, list[bytes]]]:
    """For each slice of the message's rows: their number, how many are refused, and replies."""
    # The frame is not kept: a stream that no one reads would hold on to it.
    answers = read_rows(served.model, read_arrow(message.arrow_ipc), message.histories)
    observed = _observed_days(message.observed_days, len(answers))
    questionnaire = served.model.questionnaire
    width = 8 + len(request.quantiles) + len(request.thresholds)
    width += request.effects * 6 * len(questionnaire.questions)
    width += request.pmf * (questionnaire.response.max_days + 1)
    size = min(max(_SLICE_CELLS // width, 1), _SLICE_ROWS)
    for rows in blocks(max(len(answers), 1), size):  # no rows give one empty slice
        forecasts = served.model.forecast(answers.part(rows), request)
        served.monitor.watch(forecasts, None if observed is None else observed[rows])
        replies = [reply for _, reply in encode_chunks(_to_arrow(forecasts.to_frame()))]
        yield len(forecasts.answers), len(forecasts.answers.problems), replies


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
        values = kind.value_type if pa.types.is_dictionary(kind) else kind
        if pa.types.is_nested(
            getattr(values, "storage_type", values)
        ) or pa.types.is_run_end_encoded(values):
            raise InputError(f"column {number}: send numbers, text, booleans or dates")


def _is_compressed(part: pa.ipc.Message) -> bool:
    """pyarrow would inflate a body of any size unasked, so this reads the header itself.

    The field numbers are those of Message, DictionaryBatch and RecordBatch in Arrow's Message.fbs.
    """
    header = part.metadata.to_pybytes()

    def child(table: int | None, field: int) -> int | None:
        if table is None:
            return None
        vtable = table - struct.unpack_from("<i", header, table)[0]
        if 4 + 2 * field >= struct.unpack_from("<H", header, vtable)[0]:
            return None
        offset = struct.unpack_from("<H", header, vtable + 4 + 2 * field)[0]
        return (
            table + offset + struct.unpack_from("<I", header, table + offset)[0] if offset else None
        )

    if part.type == "schema":
        return False
    batch = child(struct.unpack_from("<I", header)[0], 2)
    if part.type == "dictionary":
        batch = child(batch, 1)
    # Before format 5, compression was declared in free-form metadata.
    return child(batch, 3) is not None or b"ARROW:experimental_compression" in header
