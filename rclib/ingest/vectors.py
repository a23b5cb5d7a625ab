"""Word vectors: text with a word and its numbers on each line, as GloVe's are, or word2vec's binary form."""

import os
import re
from collections.abc import Collection, Iterator
from itertools import chain, islice, pairwise, takewhile
from pathlib import Path

import numpy as np

from rclib import machine
from rclib.data.questions import Fault
from rclib.errors import RclibError
from rclib.ingest.formats.lines import Line, lines
from rclib.ingest.sources import downloads
from rclib.ingest.sources.archives import COMPRESSED, READ_ERRORS, Member, is_single, members, opening, why_unreadable

GLOVE_WIDTHS = (50, 100, 200, 300)
OTHER_BINARIES = (".bin", ".ftz", ".npy", ".npz", ".pt", ".pth", ".kv", ".model", ".pkl", ".magnitude", ".safetensors")
LONGEST_WORD = 1000  # bytes

_CUT = "The file is cut short: fetch it again or, if that was meant, mend that line."

Row = tuple[str, list[str] | np.ndarray, str]  # a word, its numbers, and its place for messages


def locate_vectors(embeddings: str, dim: int) -> Path:
    """The file, folder or archive that the `embeddings` setting means, once it is seen to have vectors `dim` wide."""
    if embeddings == "glove":
        path = own_glove(dim) or downloads.obtain("glove")
    elif not (path := machine.locate(embeddings)).exists():
        raise RclibError(f"{path} does not exist. `embeddings` is glove, random or the path of a file of vectors.")
    next(_vectors(path, dim, ()), None)
    return path


def read_vectors(path: Path, dim: int, words: Collection[str]) -> dict[str, np.ndarray]:
    """The float32 vector of each of `words` that has one. Other rows are not parsed."""
    wanted = set(words)
    vectors: dict[str, np.ndarray] = {}
    for word, cells, where in _vectors(path, dim, wanted):
        if word in wanted and word not in vectors:
            vectors[word] = _vector(cells, where)
    if is_single(path) and path.suffix.lower() not in (*OTHER_BINARIES, *COMPRESSED):
        with path.open("rb") as file:  # a cut inside a row's last number leaves no other sign
            file.seek(-1, os.SEEK_END)
            if not file.read().isspace():
                print(f"{path} ends without a newline, so it may be cut short.", file=machine.notices())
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
        if any(_named_width(member) in (dim, None) and _may_hold_vectors(member) for member in members(path)):
            return path
    if dim not in GLOVE_WIDTHS:
        raise RclibError(
            f"GloVe has vectors of width {', '.join(map(str, GLOVE_WIDTHS))}, but `embedding_dim` is {dim}. "
            "Use one of those, or `-p embeddings random`."
        )
    return downloads.available("glove")


def _vectors(path: Path, dim: int, wanted: Collection[str]) -> Iterator[Row]:
    """The first row, and those of the wanted words, of the first file at `path` that is `dim` wide."""
    others: dict[int, str] = {}
    for member in members(path):
        if not is_single(path) and not _may_hold_vectors(member):
            continue
        start, member = opening(member)
        if header := _binary_header(start):
            width, where, rows = int(header[2]), member.label, _binary_rows(member, header, wanted)
        elif member.path.suffix.lower() in OTHER_BINARIES and b"\0" in start:
            if not is_single(path):
                continue
            raise RclibError(
                f"{member.label} is a binary file, such as a whole fastText or gensim model. `embeddings` takes "
                "vectors as text (.txt, .vec) or in word2vec's binary form."
            )
        else:
            width, where, rows = _text(member, dim, wanted)
        if width == dim:
            yield from rows
            return
        if width:
            others.setdefault(width, where)
    if others:
        raise RclibError(f"{next(iter(others.values()))}: {_mismatch(sorted(others), dim)}")
    raise RclibError(f"{path} holds no word vectors. Expected text with a word and {dim} numbers on each line.")


def _text(member: Member, dim: int, wanted: Collection[str]) -> tuple[int, str, Iterator[Row]]:
    """A text file's width, which is that of most of its first rows; where that shows; and its rows."""
    source = _rows(member)
    head = list(islice(source, 20))
    widths, promised = [_width(text) for _, text in head], 0
    if head and (header := re.fullmatch("([0-9]{1,12}) ([0-9]{1,6})", head[0][1])) and (dim > 1 or header[2] == "1"):
        del head[0]  # word2vec's count and width
        widths, promised = [int(header[2])], int(header[1])
    width = max(widths, key=lambda width: (widths.count(width), width == dim), default=0)
    where = f"{member.label}, line {head[0][0] if head else 1}"
    return width, where, _text_rows(member.label, chain(head, source), dim, wanted, promised)


def _text_rows(label: str, source: Iterator[Line], dim: int, wanted: Collection[str], promised: int) -> Iterator[Row]:
    count = 0
    for count, ((number, text), following) in enumerate(pairwise(chain(source, [(0, "")])), 1):
        word, is_last = text.partition(" ")[0], not following[0]
        if count > 1 and not is_last and word not in wanted:
            continue
        cells, where = text.split(" ")[1:], f"{label}, line {number}"
        if is_last and (len(cells) < dim or cells[-1] == "-"):
            raise RclibError(f"{where}: the last row has width {_width(text)}, not {dim}. {_CUT}")
        if len(cells) > dim and _is_phrase(cells[:-dim]) and _width(text) >= dim:
            yield " ".join([word, *cells[:-dim]]), cells[-dim:], where
        elif len(cells) == dim:
            yield word, cells, where
        elif word in wanted:
            raise RclibError(f"{where}: {_mismatch([len(cells)], dim)}")
    if count < max(promised, 1):
        raise RclibError(f"{label} has {count:,} vectors, and its first line promises {promised:,}. {_CUT}")


def _is_phrase(cells: list[str]) -> bool:
    """Whether the cells between a word and its vector are more words, as in "in 2015", and not more of the vector."""
    return not all(re.fullmatch(r"-[0-9]*[.e][0-9e-]+|[0-9]*\.[0-9]{3,}(e-?[0-9]+)?", cell) for cell in cells) and (
        len(cells) <= 3 or not all(map(_is_number, cells))
    )


def _binary_header(start: bytes) -> re.Match[bytes] | None:
    """word2vec's count and width, if what follows its first word is not text."""
    if not (header := re.match(rb"([0-9]{1,12}) ([0-9]{1,6}) ?\n", start)):
        return None
    numbers = start[header.end() :].partition(b" ")[2][: 4 * int(header[2])]
    first_line = start[header.end() :].lstrip().partition(b"\n")[0].decode(errors="replace")
    is_text = re.fullmatch(rb"[ -~\s]*", numbers) or _width(" ".join(first_line.split())) > 0
    return None if is_text else header


def _binary_rows(member: Member, header: re.Match[bytes], wanted: Collection[str]) -> Iterator[Row]:
    """Each word, a space, and its float32 numbers."""
    promised, size = int(header[1]), 4 * int(header[2])
    try:
        block, at = member.stream.read(1 << 20), header.end()
        for count in range(promised):
            if len(block) - at < size + LONGEST_WORD:
                block, at = block[at:] + member.stream.read(size + (1 << 20)), 0
            space = block.find(b" ", at, at + LONGEST_WORD)
            if space < 0 or space + size >= len(block):
                raise RclibError(
                    f"{member.label} has {count:,} vectors, and its first line promises {promised:,}. {_CUT}"
                )
            word, at = block[at:space].lstrip(b"\n").decode(errors="replace"), space + 1 + size
            if word in wanted or not count:
                yield word, np.frombuffer(block[space + 1 : at], "<f4"), f"{member.label}, vector {count + 1}"
    except READ_ERRORS as error:
        raise RclibError(f"{member.label}: {why_unreadable(error)}") from error


def _may_hold_vectors(member: Member) -> bool:
    path = member.path
    return path.suffix.lower() in (".txt", ".vec", ".bin") and path.stem.lower() not in ("readme", "license", "licence")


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


def _vector(cells: list[str] | np.ndarray, where: str) -> np.ndarray:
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
