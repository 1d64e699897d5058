import os
from pathlib import Path

import pytest

from wirework.core.errors import NodeError
from wirework.core.textfiles import TextError, decode_text, read_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("text", ["name: é 😀\nnodes: []\n", "一つの長い日本語の文章です\n一一\n", "Привет\nмир", "a"])
def test_text_reads_the_same_however_it_was_saved(encoding, mark, end, text):
    assert decode_text((mark + text.replace("\n", end)).encode(encoding)) == text


@pytest.mark.parametrize(
    ("raw", "line", "cause"),
    [
        ("a\r\nb\r\ncafé".encode("cp1252"), 3, "Windows-1252"),
        ("a\nb".encode("utf-32"), 1, "UTF-32"),
        ("a\nb".encode("utf-32-le"), 1, "zero byte"),
        ("a\nbc".encode("utf-16")[:-1], 2, "cut short"),
        (b"one\ntwo\0three\n", 2, "zero byte"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01", 1, "not be text"),
    ],
)
def test_other_bytes_name_the_cause_and_the_line(raw, line, cause):
    with pytest.raises(TextError, match=f"{cause}.*Save it as UTF-8") as caught:
        decode_text(raw)
    assert caught.value.line == line


def test_the_limit_is_exact_and_a_huge_file_is_not_read(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("12345")
    assert read_text(path, 5) == "12345"
    for size in (6, 2**36):
        os.truncate(path, size)
        with pytest.raises(NodeError, match="larger than 5 bytes") as caught:
            read_text(path, 5)
        assert caught.value.code == "limit-exceeded"


def test_a_pipe_a_device_and_a_folder_are_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path, cause in [(tmp_path / "pipe", "pipe"), (Path(os.devnull), "device"), (tmp_path, "folder")]:
        with pytest.raises(OSError, match=cause):
            read_text(path, 100)
