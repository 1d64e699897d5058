"""A docstring as a model should read it: what the function does, and what each parameter is."""

import re

import docstring_parser

_GOOGLE = r"^(?:Args|Arguments|Parameters|Params):[ \t]*\n(?:[ \t]+.*\n|\n)*"
_NUMPY = r"^(?:Other )?Parameters[ \t]*\n-{3,}[ \t]*\n(?:(?!.+\n-{3,}).*\n)*"
_SPHINX = r"^:(?:param|parameter|arg|argument|key|keyword|type) .*\n(?:[ \t]+.*\n)*"
_PARAMETER_SECTIONS = re.compile(f"{_GOOGLE}|{_NUMPY}|{_SPHINX}", re.MULTILINE)


def read_docstring(text: str) -> tuple[str, dict[str, str]]:
    """Only the parameters leave the description. The parser's own would also lose notes and warnings."""
    sections = "".join(_PARAMETER_SECTIONS.findall(text + "\n"))
    try:
        # The first line is a stand-in, since the parser takes the indentation from the lines after it.
        entries = docstring_parser.parse(f"Summary.\n\n{sections}").params
    except docstring_parser.ParseError:
        entries = []
    parameters = {
        name.strip(): " ".join(entry.description.split())
        for entry in entries
        if entry.description
        for name in entry.arg_name.split(",")
    }
    return (_PARAMETER_SECTIONS.sub("", text + "\n").strip() if parameters else text), parameters
