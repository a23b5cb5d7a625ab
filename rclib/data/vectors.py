"""Word vectors in GloVe's text format: a word and its numbers on each line."""

import re
from collections.abc import Collection, Iterator
from itertools import chain, islice, takewhile
from pathlib import Path

import numpy as np

from rclib import machine
from rclib.data.formats.lines import Line, lines
from rclib.data.questions import Fault
from rclib.data.sources import downloads
from rclib.data.sources.archives import ARCHIVE_SUFFIXES, Member, members
from rclib.errors import RclibError

GLOVE_WIDTHS = (50, 100, 200, 300)


def locate_vectors(embeddings: str, dim: int) -> Path:
    """The file, folder or archive that the `embeddings` setting means, once it is seen to have vectors `dim` wide."""
    if embeddings == "glove":
        path = own_glove(dim) or downloads.obtain("glove")
    elif not (path := machine.locate(embeddings)).exists():
        raise RclibError(f"{path} does not exist. `embeddings` is glove, random or the path of a file of vectors.")
    next(_vectors(path, dim))
    return path


def read_vectors(path: Path, dim: int, words: Collection[str]) -> dict[str, np.ndarray]:
    """The float32 vector of each of `words` that has one. Other rows are not parsed."""
    wanted = set(words)
    vectors: dict[str, np.ndarray] = {}
    for label, (number, text) in _vectors(path, dim):
        word = text.partition(" ")[0]
        if word in wanted and word not in vectors:
            cells = text.split(" ")[1:]
            if len(cells) > dim == _width(text):
                continue  # a phrase that starts with the word, such as ". . ." in the larger GloVe files
            if len(cells) != dim:
                raise RclibError(f"{label}, line {number}: {_mismatch([len(cells)], dim)}")
            vectors[word] = _vector(cells, f"{label}, line {number}")
    return vectors


def own_glove(dim: int) -> Path | None:
    """The copy on this machine that has this width, if there is one."""
    folder = machine.data_dir()
    for path in (folder / f"glove.6B.{dim}d.txt", folder / "glove.6B" / f"glove.6B.{dim}d.txt"):
        if path.is_file():
            return path
    # The whole archive goes before an excerpt of it.
    archives = sorted(folder.glob("glove.6B*.zip"), key=lambda path: (path.name != "glove.6B.zip", path.name))
    for path in archives:
        if any(_named_width(member) in (dim, None) and _is_text(member) for member in members(path)):
            return path
    if dim not in GLOVE_WIDTHS:
        raise RclibError(
            f"GloVe has vectors of width {', '.join(map(str, GLOVE_WIDTHS))}, but `embedding_dim` is {dim}. "
            "Use one of those, or `-p embeddings random`."
        )
    return downloads.available("glove")


def _vectors(path: Path, dim: int) -> Iterator[tuple[str, Line]]:
    """The rows of the first file at `path` that is `dim` wide, each with the file's label. There is at least one."""
    single = not path.is_dir() and not path.name.lower().endswith(ARCHIVE_SUFFIXES)
    others: dict[int, str] = {}
    for member in members(path):
        if not single and not _is_text(member):
            continue
        rows = _rows(member)
        head = list(islice(rows, 2))
        if len(head) == 2 and re.fullmatch(f"[0-9]+ {_width(head[1][1])}", head[0][1]):
            del head[0]  # word2vec's count and width
        width = _width(head[0][1]) if head else 0
        if width == dim:
            yield from ((member.label, row) for row in chain(head, rows))
            return
        if width:
            others.setdefault(width, f"{member.label}, line {head[0][0]}")
    if others:
        raise RclibError(f"{next(iter(others.values()))}: {_mismatch(sorted(others), dim)}")
    raise RclibError(f"{path} holds no word vectors. Expected text with a word and {dim} numbers on each line.")


def _is_text(member: Member) -> bool:
    path = member.path
    return path.suffix.lower() in (".txt", ".vec") and path.stem.lower() not in ("readme", "license", "licence")


def _named_width(member: Member) -> int | None:
    found = re.search(r"\.([0-9]+)d\.", member.path.name)
    return int(found[1]) if found else None


def _rows(member: Member) -> Iterator[Line]:
    """Lines that are not blank, with single spaces. Other white space can be part of a word."""
    for item in lines(member):
        if isinstance(item, Fault):
            raise RclibError(str(item))
        number, text = item
        if "\t" in text or "  " in text or text.startswith(" "):
            text = re.sub("[ \t]+", " ", text).lstrip(" ")
        if text:
            yield number, text


def _width(text: str) -> int:
    """How many numbers end the line, after its first word."""
    return sum(1 for _ in takewhile(_is_number, text.split(" ")[:0:-1]))


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True


def _vector(cells: list[str], where: str) -> np.ndarray:
    try:
        with np.errstate(over="ignore"):
            vector = np.array(cells, dtype=np.float32)
    except ValueError as error:
        raise RclibError(f"{where}: {error}.") from error
    if not np.isfinite(vector).all():
        raise RclibError(f"{where}: the vector holds a value that is not a finite number.")
    return vector


def _mismatch(widths: list[int], dim: int) -> str:
    found = " and ".join(map(str, widths))
    return f"found vectors of width {found}, but `embedding_dim` is {dim}. Change the setting or the vectors."
