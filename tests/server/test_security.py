import queue
from contextlib import ExitStack

import grpc
import pytest

from poissa.client import Client, ServerError
from poissa.client.connection import open_channel
from poissa.errors import InputError
from poissa.server import Server, Settings
from poissa.server.security import read_callers
from poissa.v1 import absence_pb2 as pb
from tests.server.certificates import Authority
from tests.server.harness import SERVING, eventually, health, refused, singles

CLINIC, EMPLOYER = "clinic-token-0123456789", "employer-token-0123456789"
METHODS = pb.DESCRIPTOR.services_by_name["AbsenceService"].methods_by_name
INDIVIDUAL = {"Predict", "PredictStream", "PredictTable"}


def write_callers(folder, *entries):
    path = folder / "callers.toml"
    path.write_text(
        "".join(
            f'[[caller]]\nname = "{name}"\nscope = "{scope}"\n{kind} = "{value}"\n'
            for name, scope, kind, value in entries
        )
    )
    return path


def bearer(token):
    return [("authorization", f"Bearer {token}")]


def outcomes(channel, metadata=None):
    """The status of an empty request to each call in the contract."""
    found = {}
    for name in METHODS:
        method = channel.stream_stream(f"/poissa.v1.AbsenceService/{name}")
        call = method(iter([b""]), metadata=metadata, timeout=20)
        try:
            list(call)
        except grpc.RpcError as error:
            found[name] = error.code().name
        else:
            found[name] = "OK"
    return found


def admitted(found):
    return {name for name, code in found.items() if code in ("OK", "INVALID_ARGUMENT")}


@pytest.fixture
def tokens(tmp_path):
    return write_callers(
        tmp_path,
        ("clinic", "individual", "token", CLINIC),
        ("employer", "group", "token", EMPLOYER),
    )


@pytest.fixture
def no_retries(monkeypatch):
    monkeypatch.setattr("poissa.client.connection._RETRIED", ())


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path, "ours")


@pytest.fixture
def mutual(start, authority, tmp_path):
    cert, key = authority.issue("server")
    callers = write_callers(
        tmp_path,
        ("clinic", "individual", "certificate", "clinic.test"),
        ("employer", "group", "certificate", "employer.test"),
    )
    return start(tls_cert=cert, tls_key=key, client_ca=authority.path, callers=callers)


def test_every_call_needs_a_known_token(start, tokens):
    server = start(callers=tokens)
    for metadata in (None, bearer(CLINIC[:-1]), bearer(""), [("authorization", f"Basic {CLINIC}")]):
        assert set(outcomes(server.channel, metadata).values()) == {"UNAUTHENTICATED"}
    assert admitted(outcomes(server.channel, bearer(CLINIC))) == set(METHODS)
    assert health(server.channel) == SERVING
    assert CLINIC[:-1] not in str(server.audit())


def test_the_group_scope_gets_no_individual_forecast(start, tokens):
    found = outcomes(start(callers=tokens).channel, bearer(EMPLOYER))
    assert {name for name, code in found.items() if code == "PERMISSION_DENIED"} == INDIVIDUAL
    assert admitted(found) == set(METHODS) - INDIVIDUAL


@pytest.mark.usefixtures("no_retries")
def test_every_call_needs_a_listed_certificate_from_the_authority(mutual, authority, tmp_path):
    def meet(cert=None, key=None, ca=authority.path, metadata=None):
        with open_channel(mutual.address, ca, cert, key, plaintext=False) as channel:
            return outcomes(channel, metadata)

    stranger = Authority(tmp_path, "theirs")
    assert not admitted(meet())
    assert not admitted(meet(ca=None))
    assert not admitted(meet(*stranger.issue("clinic.test")))
    assert not admitted(meet(*authority.issue("clinic.test"), ca=stranger.path))
    assert not admitted(meet(*authority.issue("clinic.test"), metadata=bearer(CLINIC)))
    assert set(meet(*authority.issue("unlisted.test")).values()) == {"UNAUTHENTICATED"}
    assert admitted(meet(*authority.issue("clinic.test"))) == set(METHODS)
    assert admitted(meet(*authority.issue("employer.test"))) == set(METHODS) - INDIVIDUAL


@pytest.mark.usefixtures("no_retries")
def test_certificates_rotate_and_a_half_written_pair_is_ignored(mutual, authority, tmp_path):
    def connect(signer):
        cert, key = signer.issue("clinic.test")
        client = clients.enter_context(Client(mutual.address, ca=signer.path, cert=cert, key=key))
        client.get_model()
        return client

    with ExitStack() as clients:
        before = connect(authority)
        authority.issue("server", file="spare")[1].replace(tmp_path / "server.key")
        mutual.worker.security.refresh()
        assert mutual.gauge("security_file_errors") == 1
        connect(authority)

        old = Authority(tmp_path, "old")
        renewed = Authority(tmp_path, "ours")
        renewed.issue("server")
        mutual.worker.security.refresh()
        assert mutual.gauge("security_file_errors") == 0
        connect(renewed)
        assert before.get_model().model_version == 1
        with pytest.raises(ServerError, match="TLS"):
            connect(old)


def test_removing_a_caller_ends_its_open_stream(start, tokens, tmp_path, records):
    server, outbox = start(callers=tokens), queue.SimpleQueue()
    replies = server.stub.PredictStream(iter(outbox.get, None), metadata=bearer(CLINIC))
    outbox.put(singles(records[:1])[0])
    assert next(replies).results
    write_callers(tmp_path, ("employer", "group", "token", EMPLOYER))
    server.worker.security.refresh()
    outbox.put(singles(records[:1])[0])
    with refused("UNAUTHENTICATED", "UNKNOWN_CALLER"):
        next(replies)
    outbox.put(None)


def test_one_callers_streams_leave_anothers_limit_alone(start, tmp_path):
    entries = [("a", "individual", "token", CLINIC), ("b", "individual", "token", EMPLOYER)]
    server = start(callers=write_callers(tmp_path, *entries), max_streams=1)
    outbox = queue.SimpleQueue()
    idle = server.stub.PredictStream(iter(outbox.get, None), metadata=bearer(CLINIC))
    eventually(lambda: server.gauge("open_streams") == 1)
    assert outcomes(server.channel, bearer(CLINIC))["PredictStream"] == "RESOURCE_EXHAUSTED"
    assert outcomes(server.channel, bearer(EMPLOYER))["PredictStream"] == "OK"
    outbox.put(None)
    assert not list(idle)


def test_the_audit_log_says_who_did_what(start, tokens, records, tmp_path):
    server = start(callers=tokens)
    server.stub.Predict(pb.PredictRequest(records=records[:3]), metadata=bearer(CLINIC))
    with refused("PERMISSION_DENIED"):
        server.stub.Predict(pb.PredictRequest(records=records[:3]), metadata=bearer(EMPLOYER))
    fields = ["caller", "call", "model_versions", "records", "status"]
    assert [[entry[name] for name in fields] for entry in server.audit()] == [
        ["clinic", "Predict", [1], 3, "OK"],
        ["employer", "Predict", [], 0, "PERMISSION_DENIED"],
    ]
    assert set(server.audit()[0]) == {"time", "request_id", "peer", "models", *fields}
    assert (tmp_path / "audit.log").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("SECRET", "not valid TOML"),
        ('SECRET = "x"', "only"),
        ('[[caller]]\nname="a"\ntoken="SECRET-0123456789"', "caller 1: expected name, scope"),
        ('[[caller]]\nname="a"\nscope="SECRET"\ntoken="SECRET-0123456789"', "scope must be"),
        ('[[caller]]\nname="a"\nscope="group"\ntoken="SECRET"', "16 or more"),
        ('[[caller]]\nname="a"\nscope="group"\ncertificate="a.test"', "needs --client-ca"),
        ('[[caller]]\nname="a"\nscope="group"\ntoken="SECRET-0123456789"\n' * 2, "twice"),
    ],
)
def test_a_bad_callers_file_is_explained_without_quoting_it(tmp_path, text, words):
    (path := tmp_path / "callers.toml").write_text(text)
    with pytest.raises(InputError, match=words) as caught:
        read_callers(path, mutual_tls=False)
    assert "SECRET" not in str(caught.value).replace(str(path), "")


def test_beyond_loopback_needs_encryption_and_known_callers():
    tls, callers = {"tls_cert": "c", "tls_key": "k"}, {"callers": "f"}
    for partial in ({}, tls, callers):
        with pytest.raises(InputError, match="--behind-mesh"):
            Settings(**partial).check(loopback=False)
    Settings(**tls, **callers).check(loopback=False)
    Settings(behind_mesh=True).check(loopback=False)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"host": "0.0.0.0"}, "other machines"),
        ({"host": "::"}, "other machines"),
        ({"tls_cert": "a"}, "go together"),
        ({"client_ca": "a"}, "needs --tls-cert"),
        ({"tls_cert": "a", "tls_key": "b", "client_ca": "c"}, "needs --callers"),
        ({"tls_cert": __file__, "tls_key": __file__}, "not a PEM"),
        ({"callers": "absent.toml"}, "No such file"),
        ({"audit_log": "absent/audit.log"}, "No such file"),
    ],
)
def test_unsafe_or_broken_settings_stop_the_start(settings, words):
    with pytest.raises(InputError, match=words), Server(Settings(**settings)):
        pass
