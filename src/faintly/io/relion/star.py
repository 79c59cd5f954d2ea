"""STAR files as RELION reads and writes them. Values stay text until a caller asks for numbers.

starfile would need pandas, whose import costs as much as picking fifty micrographs.
"""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from faintly.errors import InputError
from faintly.io import files
from faintly.io.tables.rows import Columns, format_rows
from faintly.model.arrays import FloatArray

Block = dict[str, list[str]]

_BLOCK_START = re.compile(r"\n[ \t]*data_(\S*)[ \t]*(?:#.*)?(?=\n)")
_HEADING = re.compile(r"(?:\s*(?:#.*|loop_(?!\S)|_\S.*))*")
_ROW = re.compile(r"\n[ \t]*[^ \t\n#]")
# A quote ends a value only before a space. RELION marks a quote that does not with a bell.
_TOKEN = re.compile(r"""#.*|"(.*?)(?<!\a)"(?!\S)|'(.*?)(?<!\a)'(?!\S)|(\S+)""", re.ASCII)
_KEYWORDS = ("data", "loop", "save", "stop", "global")
_NEEDS_QUOTES = re.compile(rf"^$|[\s#'\x22]|^[_;$]|^({'|'.join(_KEYWORDS)})_", re.IGNORECASE)
_PLAIN_LINES = re.compile(r"[\w./@+\n-]*", re.ASCII)


def read_star(path: Path | str) -> dict[str, Block]:
    """Return each block by its name. A block of single values has columns of length one."""
    path = Path(path)
    files.check_file(path)
    _, *parts = _BLOCK_START.split(f"\n{files.read_text(path)}\n")
    if not parts:
        raise InputError(f"{path}: is not a STAR file: no line begins with data_.")
    names = parts[::2]
    if len(set(names)) < len(names):
        raise InputError(f"{path}: has two blocks of one name, as if files were joined end to end.")
    return {name: _block(body, path) for name, body in zip(names, parts[1::2], strict=True)}


def numbers(block: Block, column: str, path: Path | str) -> FloatArray:
    if column not in block:
        raise InputError(f"{path}: has no column {column}.")
    try:
        return np.array(block[column], dtype=np.float64)
    except ValueError as error:
        value = str(error).rpartition(": ")[2][:40]
        raise InputError(f"{path}: {column} holds {value}, which is not a number.") from error


def with_optics(blocks: Mapping[str, Block], block: Block, path: Path | str = "STAR file") -> Block:
    """Give each row its optics group's values, as files had them before RELION 3.1."""
    optics = blocks.get("optics", {})
    groups = {group: row for row, group in enumerate(optics.get("rlnOpticsGroup", []))}
    if not groups or not block or ("rlnOpticsGroup" not in block and len(groups) > 1):
        return block
    wanted = block.get("rlnOpticsGroup") or list(groups) * len(next(iter(block.values())))
    if unknown := set(wanted) - set(groups):
        raise InputError(f"{path}: optics group {min(unknown)} is not in the optics table.")
    rows = [groups[group] for group in wanted]
    return {name: [values[row] for row in rows] for name, values in optics.items()} | block


def star_text(blocks: Mapping[str, Columns], *, decimals: Mapping[str, int] = {}) -> str:
    """Format each block as a loop, marked with the version that RELION 3.1 to 5 all accept."""
    parts = []
    for name, columns in blocks.items():
        labels = "".join(f"_{label} #{number}\n" for number, label in enumerate(columns, 1))
        rows = format_rows(
            columns,
            separator=" ",
            quote=_quoted,
            missing="nan",
            decimals=decimals,
            is_plain=_is_plain,
        )
        parts.append(f"\n# version 30001\n\ndata_{name}\n\nloop_\n{labels}{rows}\n")
    return "".join(parts)


def _block(body: str, path: Path) -> Block:
    heading = _HEADING.match(body)[0]  # type: ignore[index]
    lines = [tokens for line in heading.split("\n") if (tokens := _tokens(line))]
    rows = body[len(heading) :]
    singles = {line[0][1:]: line[1:2] for line in lines if line[0] != "loop_" and line[1:]}
    labels = [line[0][1:] for line in lines if line[0] != "loop_" and not line[1:]]
    cells, width = _tokens(rows), len(labels)
    if cells and not width:
        raise InputError(f"{path}: has values with no column names, from '{cells[0][:40]}' on.")
    if len(cells) != width * (count := len(_ROW.findall(rows))):
        raise InputError(
            f"{path}: is cut short, or a row lacks a value or has a name with an unquoted space: "
            f"{len(cells)} values do not make {count} rows of {width}."
        )
    return {label: cells[index::width] for index, label in enumerate(labels)} or singles


def _tokens(text: str) -> list[str]:
    text = re.sub(r"\n#.*", "", text)
    if text.isascii() and not any(mark in text for mark in "\"'#"):
        return text.split()
    matches = (match for match in _TOKEN.finditer(text) if match.lastindex)
    return [match[match.lastindex or 0].replace("\a", "") for match in matches]


def _is_plain(texts: list[str]) -> bool:
    lines = "\n" + "\n".join(texts).lower()
    return (
        all(texts)
        and lines.count("\n") == len(texts)
        and _PLAIN_LINES.fullmatch(lines) is not None
        and not any(f"\n{word}_" in lines for word in ("", *_KEYWORDS))
    )


def _quoted(text: str) -> str:
    if re.search(r"[\n\r\a]", text):
        raise InputError(f"{text!r}: a STAR file cannot hold a name with a line break or a bell.")
    if not _NEEDS_QUOTES.search(text):
        return text
    return '"' + re.sub(r'"(?=\s|$)', '\a"', text) + '"'
