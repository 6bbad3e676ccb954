import json
import os
from contextlib import closing

import pytest

from poissa.server.logs import AuditLog


def test_part_of_a_line_does_not_spoil_another_workers_next(tmp_path, monkeypatch):
    path, write = tmp_path / "audit.log", os.write
    with closing(AuditLog(path)) as one, closing(AuditLog(path)) as other:
        one.write(number=1)
        with monkeypatch.context() as full_disk:
            full_disk.setattr(os, "write", lambda file, data: write(file, data[:9]))
            with pytest.raises(OSError, match="cut short"):
                one.write(number=2)
        other.write(number=3)
        one.write(number=4)
    first, part, *rest = path.read_text().splitlines()
    assert part == '{"time": '
    assert [json.loads(line)["number"] for line in (first, *rest)] == [1, 3, 4]


def test_nor_does_one_that_a_crash_left(tmp_path):
    (path := tmp_path / "audit.log").write_text('{"time": ')
    with closing(AuditLog(path)) as audit:
        audit.write(number=1)
    assert json.loads(path.read_text().splitlines()[1])["number"] == 1
