"""A command's --help, without the Python types and braces that Typer puts around arguments."""

import re
from typing import Any

from typer.core import TyperArgument, TyperCommand

_RANGE = re.compile(r"; (\S+<=)?x[<>]=\S+(?=\])|  \[(\S+<=)?x[<>]=\S+\]")


class PlainCommand(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [piece.replace("{", "").replace("}", "") for piece in super().collect_usage_pieces(ctx)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                name, text = record[0], _RANGE.sub("", record[1]).removesuffix("  [required]")
                if isinstance(parameter, TyperArgument):
                    sections["Arguments"].append((name.split()[0], text))
                else:
                    sections["Options"].append((name, text))
        for title, rows in sections.items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)
