"""The calls of the absence service, on tables and plain Python values."""

import numbers
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, Self, TypeVar

import grpc
import numpy as np
import pandas as pd
import pyarrow as pa

from poissa.client.arrow import MAX_MESSAGE_BYTES, answers_to_arrow, encode_chunks, encode_whole
from poissa.client.connection import (
    ATTEMPTS,
    ServerError,
    explain,
    is_token,
    open_channel,
    read_file,
    wait_to_retry,
)
from poissa.client.messages import make_histories, make_options, make_record, read_observed
from poissa.client.outcomes import GroupForecast, Streamed
from poissa.client.resuming import Outbox, resumed
from poissa.errors import InputError, require_frame
from poissa.ids import insert_ids, require_distinct_ids
from poissa.v1 import absence_pb2 as pb
from poissa.v1.absence_pb2_grpc import AbsenceServiceStub

Reply = TypeVar("Reply")

_QUANTILES, _GROUP_QUANTILES, _THRESHOLDS = (0.5, 0.9), (0.05, 0.5, 0.95), (10, 30)
_ROWS_PER_SECOND = 100  # far below any server's pace: a table's deadline only ends a hang


class Client:
    """A connection to `poissa serve`, which threads may share.

    It uses TLS, except to this machine when no certificate is given, or with `plaintext`.
    After a passing failure it tries again, and a table or a stream goes on where it broke off.

    Args:
        address: The server, as HOST:PORT or a gRPC target. With dns:///HOST:PORT, calls take
            turns among all of the host's addresses.
        model: The model's name in the registry. Needed if this caller has more than one.
        ca: A PEM file of the authority that signed the server's certificate.
        cert: A PEM file of this caller's certificate, for mutual TLS.
        key: The PEM key of `cert`.
        token: This caller's bearer token.
        token_file: A file that holds the token, in place of `token`.
        plaintext: Connect without TLS.
        timeout: Seconds to wait for a reply; a large table gets longer.
    """

    def __init__(
        self,
        address: str = "127.0.0.1:50051",
        *,
        model: str | None = None,
        ca: Path | str | None = None,
        cert: Path | str | None = None,
        key: Path | str | None = None,
        token: str | None = None,
        token_file: Path | str | None = None,
        plaintext: bool = False,
        timeout: float = 30.0,
    ) -> None:
        if (saved := read_file(token_file)) is not None:
            token = saved.decode("utf-8-sig", errors="replace").strip()
        if token is not None and not is_token(token):
            raise InputError("a token is one word of ASCII letters, digits and signs")
        self.address, self.model = address, model
        self._timeout, self._closed = timeout, False
        self._metadata = (("authorization", f"Bearer {token}"),) if token else ()
        self._channel = open_channel(address, ca, cert, key, plaintext)
        self._stub = AbsenceServiceStub(self._channel)  # type: ignore[no-untyped-call]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._closed = True
        self._channel.close()

    def get_model(self, *, version: int | None = None) -> pb.GetModelResponse:
        """The served model's version, questionnaire, validation figures and comparisons.

        Args:
            version: A registered version to use in place of the one being served.
        """
        request = pb.GetModelRequest(**self._naming(version))
        return self._call(self._stub.GetModel, request, pb.GetModelResponse)

    def predict(
        self,
        frame: pd.DataFrame,
        *,
        effects: bool = False,
        pmf: bool = False,
        quantiles: Sequence[float] = _QUANTILES,
        thresholds: Sequence[int] = _THRESHOLDS,
        observed_days: Sequence[float] | pd.Series | None = None,
        spells: pd.DataFrame | None = None,
        version: int | None = None,
    ) -> pd.DataFrame:
        """The table that `Model.predict` gives, with `attrs["model_version"]` as well.

        Args:
            frame: A row for each person. Only the columns that the model reads are sent.
            effects: Add each answer's effect on the forecast.
            pmf: Add the chance of each number of days.
            quantiles: The levels of the quantiles of days.
            thresholds: For each k, add the chance of k days or more.
            observed_days: One for each row, NaN where unknown, for the server's metrics.
            spells: Everyone's absences, in place of the history columns: the id, `start`, `end`
                and optionally `type`, `diagnosis` and `share`. `frame` then needs the column
                `employment_start`, and may have `as_of` (by default today) and `employment_end`.
            version: A registered version to use in place of the one being served.
                With `observed_days`, give the one that made the forecasts.

        Example:
            >>> client.predict(frame).attrs["model_version"]
            1
        """
        require_frame(frame)
        options = make_options(effects, pmf, quantiles, thresholds)
        observed = read_observed(observed_days, len(frame))
        naming = self._naming(version)
        match, answers = self._answers(frame, naming)
        histories = make_histories(frame, spells, match)
        history_bytes = np.array([history.ByteSize() + 4 for history in histories], np.int64)

        timeout = self._timeout + len(frame) / _ROWS_PER_SECOND
        parts: list[pa.Table] = []
        done = 0  # the rows that have had their reply

        def requests(start: int) -> Iterator[pb.PredictTableRequest]:
            for rows, message in encode_chunks(answers.slice(start), beside=history_bytes[start:]):
                yield pb.PredictTableRequest(
                    arrow_ipc=message,
                    options=options,
                    observed_days=observed[start : start + rows].tolist(),
                    histories=histories[start : start + rows],
                    **naming,
                )
                start += rows

        def attempt() -> Generator[pb.PredictTableResponse, None, None]:
            if parts:
                naming["version"] = version  # one table comes from one version
            try:
                yield from self._stream(self._stub.PredictTable, requests(done), timeout, naming)
            except ServerError as error:
                if parts and done == len(frame):
                    return
                # A server that gives a reason has replied to every row that it counted.
                if error.may_pass and not error.reason and not np.isnan(observed[done:]).all():
                    raise ServerError(
                        f"{error}. The outcomes of the first {done:,} rows were counted; the rest "
                        "were not sent again, since some may have been counted too",
                        error.code,
                    ) from None
                raise

        for reply in resumed(attempt):
            parts.append(pa.ipc.open_stream(reply.arrow_ipc).read_all())
            done, version = done + parts[-1].num_rows, reply.model_version
        table: pd.DataFrame = pa.concat_tables(parts).to_pandas(use_threads=False)
        table.index = frame.index
        if match.HasField("id_position"):
            insert_ids(table, match.id_column, frame.iloc[:, match.id_position].array)
        table.attrs["ignored_columns"] = [
            str(frame.columns[position]) for position in match.ignored_positions
        ]
        table.attrs["model_version"] = version
        return table

    def predict_group(
        self,
        frame: pd.DataFrame,
        *,
        quantiles: Sequence[float] = _GROUP_QUANTILES,
        thresholds: Sequence[int] = _THRESHOLDS,
        spells: pd.DataFrame | None = None,
        version: int | None = None,
    ) -> GroupForecast:
        """A team's total absence, as `Model.predict_team` gives it.

        Args:
            frame: A row for each member. Fewer than ten raise SmallGroupError.
            quantiles: The levels of the quantiles of total days.
            thresholds: For each k, count the members expected to have k days or more.
            spells: The members' absences, as for `predict`.
            version: A registered version to use in place of the one being served.

        Example:
            >>> client.predict_group(frame.head(40)).members
            40
        """
        require_frame(frame)
        options = make_options(False, False, quantiles, thresholds)
        naming = self._naming(version)
        match, answers = self._answers(frame, naming)
        if match.HasField("id_position"):
            require_distinct_ids(frame.iloc[:, match.id_position].dropna().tolist())
        request = pb.ForecastGroupRequest(
            arrow_ipc=encode_whole(answers),
            quantiles=options.quantiles,
            thresholds_days=options.thresholds_days,
            omit_defaults=True,
            histories=make_histories(frame, spells, match),
            **naming,
        )
        if request.ByteSize() > MAX_MESSAGE_BYTES:
            raise InputError(
                "the spells do not fit one request; send a table from `prepare --as-of`"
            )
        reply = self._call(self._stub.ForecastGroup, request, pb.ForecastGroupResponse)
        return GroupForecast.from_reply(reply, quantiles, thresholds)

    def stream(
        self,
        records: Iterable[Mapping[str, object]],
        *,
        effects: bool = False,
        pmf: bool = False,
        quantiles: Sequence[float] = _QUANTILES,
        thresholds: Sequence[int] = _THRESHOLDS,
        version: int | None = None,
    ) -> Iterator[Streamed]:
        """An outcome for each mapping of questions to answers, in order, as the records come.

        `records` may be endless; it is read on another thread, as fast as the server takes it.
        A record may carry its spells, as `make_record` describes.

        `effects`, `pmf`, `quantiles`, `thresholds` and `version` are those of `predict`.

        Example:
            >>> [reply.forecast.mean_days > 0 for reply in client.stream([{"sex": "female"}])]
            [True]
        """
        options = make_options(effects, pmf, quantiles, thresholds)
        naming = self._naming(version)
        outbox = Outbox(
            pb.PredictStreamRequest(records=[make_record(answers)], options=options, **naming)
            for answers in records
        )
        attempt = partial(self._stream, self._stub.PredictStream, outbox, None, naming)
        with closing(resumed(attempt)) as replies:
            for reply in replies:
                outbox.answered()
                result = reply.results[0]
                if result.HasField("error"):
                    yield Streamed(reply.model_version, None, result.error)
                else:
                    yield Streamed(reply.model_version, result.forecast, None)

    def _naming(self, version: int | None) -> dict[str, Any]:
        """The fields by which every request says which model and version it is for."""
        if version is not None and not (
            isinstance(version, numbers.Integral) and 0 <= int(version) < 2**32
        ):
            raise InputError("version must be the number of a registered version, such as 3")
        return {"model": self.model, "version": version}

    def _answers(
        self, frame: pd.DataFrame, naming: dict[str, Any]
    ) -> tuple[pb.MatchColumnsResponse, pa.Table]:
        request = pb.MatchColumnsRequest(names=[str(name) for name in frame.columns], **naming)
        match = self._call(self._stub.MatchColumns, request, pb.MatchColumnsResponse)
        read = frame.iloc[:, list(match.read_positions)]
        # Arrow counts rows by its columns, and a model without predictors reads none.
        table = answers_to_arrow(read) if read.shape[1] else pa.table({"": pa.nulls(len(frame))})
        return match, table

    def _call(self, method: Callable[..., Reply], request: Any, _: type[Reply]) -> Reply:
        """gRPC retries a call that had no answer, but not a refusal, which comes with headers."""
        for attempt in count(1):
            try:
                reply = method(request, timeout=self._timeout, metadata=self._metadata)
                break
            except grpc.RpcError as error:
                failure = explain(error, self.address)
            passing = isinstance(failure, ServerError) and failure.reason and failure.may_pass
            if not passing or attempt == ATTEMPTS:
                raise failure
            wait_to_retry(attempt)
        self._check_source(reply, request.version)
        return reply

    def _check_source(self, reply: Any, version: int | None) -> None:
        """A server of release 0.1.0 ignores the model and version that a request names."""
        if (self.model and reply.model_name != self.model) or (
            version and reply.model_version != version
        ):
            message = "did not use the model and version that were asked for; upgrade it"
            raise ServerError(f"the server at {self.address} {message}", "UNIMPLEMENTED")

    def _stream(
        self,
        method: Callable[..., Any],
        requests: Iterable[object],
        timeout: float | None,
        naming: dict[str, Any],
    ) -> Generator[Any, None, None]:
        if self._closed:
            raise ServerError("the client has been closed", "CANCELLED")
        failures: list[Exception] = []

        def guarded() -> Iterator[object]:
            # gRPC would log the exception's text, which may quote an answer, and then drop it.
            try:
                yield from requests
            except Exception as error:
                failures.append(error)

        call = method(guarded(), timeout=timeout, metadata=self._metadata)
        try:
            for reply in call:
                self._check_source(reply, naming["version"])
                yield reply
        except grpc.RpcError as error:
            raise explain(error, self.address) from None
        finally:
            call.cancel()
        if failures:
            raise failures[0]
