"""HTML as the text that a reader would see, with headings, lists and links marked as in Markdown."""

import contextlib
import re
from html.parser import HTMLParser
from urllib.parse import urljoin

_UNSEEN = re.compile("script|style|template|svg|iframe|select")
_PARAGRAPHS = re.compile("p|h[1-6]|title|pre|[uod]l|table|blockquote|section|article|header|footer|nav|main|aside|hr")
_LINES = re.compile("br|div|li|tr|d[td]|form|figure|figcaption|caption|summary|details|address")


def readable_text(html: str, url: str | None = None) -> str:
    """Links are kept only when the page's `url` is given."""
    reader = _Reader(url)
    # A last tag flushes the text. `close` would too, but takes quadratic time over tags that never end.
    reader.feed(re.sub(r"<!\[", "<!", html) + "<br>")
    return "".join(reader.pieces).strip()


class _Reader(HTMLParser):
    def __init__(self, url: str | None) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._url = url
        self._unseen: list[str] = []
        self._is_preformatted = False
        self._link: tuple[str, int] | None = None
        # What separates the next text from the last, and what begins it.
        self._breaks = 0
        self._gap = self._prefix = ""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if _UNSEEN.fullmatch(tag):
            self._unseen.append(tag)
        if self._unseen:
            return
        self._separate(tag)
        if tag == "li" or re.fullmatch("h[1-6]", tag):
            self._prefix = "- " if tag == "li" else "#" * int(tag[1]) + " "
        elif tag in ("td", "th"):
            self._gap = " | "
        elif tag == "pre":
            self._is_preformatted = True
        elif tag == "img":
            self.handle_data(f" {dict(attrs).get('alt') or ''} ")
        elif tag == "a" and self._url and (target := dict(attrs).get("href")) and not target.startswith("#"):
            with contextlib.suppress(ValueError):
                self._link = urljoin(self._url, target.strip()), len(self.pieces)

    def handle_endtag(self, tag: str) -> None:
        if self._unseen:
            if self._unseen[-1] == tag:
                self._unseen.pop()
            return
        self._separate(tag)
        if tag == "pre":
            self._is_preformatted = False
        elif tag == "a" and self._link:
            (target, start), self._link = self._link, None
            if len(self.pieces) > start and target.startswith(("http://", "https://", "mailto:")):
                self.pieces[start] += "["
                self.pieces.append(f"]({target})")

    def handle_data(self, data: str) -> None:
        if self._unseen or not data:
            return
        text = data if self._is_preformatted else " ".join(data.split())
        if not self._is_preformatted and data[0].isspace():
            self._gap = self._gap or " "
        if text:
            gap = "\n" * self._breaks or self._gap
            self.pieces += [gap + self._prefix, text]
            self._breaks, self._prefix = 0, ""
            self._gap = " " if data[-1].isspace() and not self._is_preformatted else ""

    def _separate(self, tag: str) -> None:
        self._breaks = max(self._breaks, 2 if _PARAGRAPHS.fullmatch(tag) else 1 if _LINES.fullmatch(tag) else 0)
