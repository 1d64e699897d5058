"""The words by which text is indexed and sought. SQLite only stems them."""

import re
import unicodedata

MOST_QUERY_TERMS = 500
_HAN = "\u3005\u3400-\u9fff\U00020000-\U0003ffff"
# Thai, Lao, Burmese, Khmer and kana have no spaces either, and Korean joins particles to its words.
_UNSPACED = f"{_HAN}\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\uac00-\ud7af"
_WORD = re.compile(f"([{_UNSPACED}]+)|[^ {_UNSPACED}]+")
_IDEOGRAPH = re.compile(f"[{_HAN}]")
_WRAPPED = re.compile(f"(?<=[{_UNSPACED}])\n(?=[{_UNSPACED}])")
_HYPHENATED = re.compile(r"\b(\w+)-\n(\w+)")
# Accents, the vowel points of Hebrew and Arabic, soft hyphens and joiners.
_IGNORED = re.compile("[\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u0640\u064b-\u065f\u00ad\u200c\u200d\u2060]")
_PLAIN = {"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"}
_COMMON = """
    a about am an and any are as at be been but by can could d did do does for from had has have how i if in is it its
    ll m me my of on or our please re s should so t tell than that the their them there these they this to us ve was we
    were what when where which who why will with would you your
"""
_COMMON_WORDS = frozenset(_COMMON.split())


class _Letters(dict[int, str]):
    """For `translate`: all but letters, their marks and digits becomes a space."""

    def __missing__(self, code: int) -> str:
        self[code] = _PLAIN.get(chr(code), chr(code)) if unicodedata.category(chr(code))[0] in "LMN" else " "
        return self[code]


_LETTERS = _Letters()


def terms_of(text: str) -> list[str]:
    """Where a script has no spaces, each pair of neighbours is a term, and so is each ideograph."""
    text = _WRAPPED.sub("", text) + "".join(f" {head}{tail}" for head, tail in _HYPHENATED.findall(text))
    text = _IGNORED.sub("", unicodedata.normalize("NFKD", text).casefold())
    terms = []
    for word in _WORD.finditer(unicodedata.normalize("NFC", text).translate(_LETTERS)):
        if (run := word[1]) and len(run) > 1:
            terms += [run[start : start + 2] for start in range(len(run) - 1)] + _IDEOGRAPH.findall(run)
        else:
            terms.append(word[0])
    return terms


def match_expression(query: str) -> str:
    """Any of the query's telling words. A term holds no quote, so it is never read as FTS5's syntax."""
    terms = dict.fromkeys(terms_of(query))
    telling = [term for term in terms if term not in _COMMON_WORDS] or list(terms)
    return " OR ".join(f'"{term}"' for term in telling[:MOST_QUERY_TERMS])
