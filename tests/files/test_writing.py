import errno
import os
import stat

import pytest

from mlagents_bridge import adapt
from mlagents_bridge.errors import OutputError
from mlagents_bridge.files.writing import check_destination, write_atomically
from tests.links import symlink
from tests.models import mlp

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out.onnx").write_bytes(b"old")
    (tmp_path / "out.onnx.meta").write_bytes(b"guid")
    return tmp_path / "out.onnx"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def fails_with(code):
    def fail(*_, **__):
        raise OSError(code, os.strerror(code))

    return fail


def test_only_the_file_changes(out):
    check_destination(out, [out.parent / "absent.onnx"])
    write_atomically(out, b"new")
    assert contents(out.parent) == {"out.onnx": b"new", "out.onnx.meta": b"guid"}


def test_while_writing_the_old_file_stands_and_unity_sees_no_other(out, monkeypatch):
    seen = []
    monkeypatch.setattr(os, "fsync", lambda _: seen.append((out.read_bytes(), os.listdir(out.parent))))
    write_atomically(out, b"new")
    ((content, names),) = seen
    assert content == b"old"
    assert sorted(name[0] for name in names) == [".", "o", "o"]


@posix_only
def test_permissions_are_ordinary_for_a_new_file_and_kept_for_an_old_one(out):
    write_atomically(out.parent / "new.onnx", b"new")
    assert (out.parent / "new.onnx").stat().st_mode == out.stat().st_mode
    out.chmod(0o640)
    write_atomically(out, b"new")
    assert stat.S_IMODE(out.stat().st_mode) == 0o640


@pytest.mark.parametrize("target", ["out.onnx", "not yet.onnx"])
def test_a_link_is_written_through(out, target):
    link = out.parent / "link.onnx"
    symlink(target, link)
    write_atomically(link, b"new")
    assert link.is_symlink() and (out.parent / target).read_bytes() == b"new"


def test_the_longest_name_that_the_disk_allows_is_written(tmp_path):
    write_atomically(tmp_path / ("n" * 255), b"new")
    assert contents(tmp_path) == {"n" * 255: b"new"}


@pytest.mark.parametrize("link", [None, symlink, os.link])
def test_an_input_is_never_the_output(out, link):
    other = out.parent / "other.onnx" if link else out.parent / ".." / out.parent.name / out.name
    if link:
        link(out, other)
    with pytest.raises(OutputError, match="same file as the input"):
        check_destination(other, [out])


@pytest.mark.parametrize(
    "attempt", [lambda path: check_destination(path, []), lambda path: write_atomically(path, b"x")]
)
@pytest.mark.parametrize(
    ("name", "cause"),
    [
        (".", "it is a folder"),
        ("missing/out.onnx", "folder does not exist"),
        pytest.param("out.onnx/out.onnx", "is a file, not a folder", marks=posix_only),
        pytest.param("n" * 300, "too long", marks=posix_only),
        ("a\0b", "null character"),
        ("out.onnx", "the file is read-only"),
    ],
)
def test_a_bad_destination_names_its_cause(out, attempt, name, cause):
    out.chmod(0o444)
    with pytest.raises(OutputError, match=cause):
        attempt(out.parent / name)
    assert contents(out.parent) == {"out.onnx": b"old", "out.onnx.meta": b"guid"}


@pytest.mark.parametrize("slash", sorted({"/", os.sep}))
def test_adapt_takes_a_name_that_ends_in_a_slash_for_a_folder(tmp_path, slash):
    with pytest.raises(OutputError, match="it is a folder") as refusal:
        adapt(mlp(4, 2), f"{tmp_path / 'Models'}{slash}", "continuous")
    assert refusal.value.place.endswith("Models") and "policy.onnx" in refusal.value.fix
    assert contents(tmp_path) == {}


@pytest.mark.skipif(os.name != "nt", reason="only Windows forbids these characters")
def test_a_name_that_windows_forbids_is_refused(tmp_path):
    with pytest.raises(OutputError, match="does not accept its name"):
        adapt(mlp(4, 2), tmp_path / "*.onnx", "continuous")
    assert contents(tmp_path) == {}


@posix_only
def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OutputError, match="pipe"):
        write_atomically(tmp_path / "pipe", b"new")


def test_a_read_only_folder_is_found_before_any_work(out, monkeypatch):
    monkeypatch.setattr(type(out), "open", fails_with(errno.EACCES))  # permissions do not bind root, as whom CI runs
    with pytest.raises(OutputError, match="folder is read-only"):
        check_destination(out, [])


@pytest.mark.parametrize(
    ("call", "code", "cause"),
    [("fsync", errno.ENOSPC, "disk is full"), ("replace", errno.EACCES, "open in another program")],
)
def test_a_failed_write_leaves_the_old_file(out, monkeypatch, call, code, cause):
    monkeypatch.setattr(os, call, fails_with(code))
    with pytest.raises(OutputError, match=cause):
        write_atomically(out, b"new")
    assert contents(out.parent) == {"out.onnx": b"old", "out.onnx.meta": b"guid"}


def test_ctrl_c_leaves_the_old_file(out, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_atomically(out, b"new")
    assert contents(out.parent) == {"out.onnx": b"old", "out.onnx.meta": b"guid"}
