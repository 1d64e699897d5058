import pytest

from wirework.core.errors import NodeError
from wirework.web.readable import readable_text
from wirework.web.text import decode_body


@pytest.mark.parametrize(
    ("body", "content_type"),
    [
        ("é".encode(), ""),
        ("é".encode("utf-16"), "text/plain"),
        (b"\xe9", 'text/plain; charset="ISO-8859-1"'),
        (b"<meta charset=latin1>\xe9", "text/html"),
        ("é".encode(), "text/plain; charset=base64"),
    ],
)
def test_charsets(body, content_type):
    assert decode_body(body, content_type).removeprefix("<meta charset=latin1>") == "é"


@pytest.mark.parametrize(("body", "kind"), [(b"%PDF", "application/pdf"), (b"\x89P", ""), (b"a\0", "text/plain")])
def test_what_is_not_text(body, kind):
    with pytest.raises(NodeError, match="not text"):
        decode_body(body, kind)


def test_a_page_reads_as_text():
    html = """<title>Shop</title><style>p {}</style><h2>Tea &amp; cake</h2><script>"<p>no</p>"</script>
        <p>Very <b>go</b>od,\n see <a href="/more">more</a>.<ul><li>One<li>Two</ul><![odd]>
        <table><tr><td>a<td>b</table><pre>x\n  y</pre>Last &amp"""
    assert readable_text(html, "https://shop.test/a") == (
        "Shop\n\n## Tea & cake\n\nVery good, see [more](https://shop.test/more).\n\n- One\n- Two\n\na | b\n\nx\n  y"
        "\n\nLast &"
    )


@pytest.mark.parametrize("piece", ["<a ", "<!--", "</", "<a b='"])
def test_tags_that_never_end(piece):
    assert readable_text("Text" + piece * 30_000).startswith("Text")
