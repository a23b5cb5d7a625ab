"""Word vectors: text with a word and its numbers on each line, as GloVe's are, or word2vec's binary form."""

import re
from codecs import BOM_UTF8
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from rclib.ingest.formats.lines import lines
from rclib.ingest.sources import downloads
from rclib.ingest.sources.archives import Member, is_single, members, read_errors
from rclib.util import machine
from rclib.util.errors import RclibError

GLOVE_WIDTHS = (50, 100, 200, 300)

_HEADER = re.compile(rb"(\d+)[ \t]+(\d+)[ \t]*[\r\n]")  # word2vec's count and width
_FIELD = re.compile("[^ \t]+")  # other white space can be part of a word
_CUT = "The file is cut short: fetch it again."


def locate_vectors(embeddings: str, dim: int) -> Path:
    """The file, folder or archive that the `embeddings` setting means, once it is seen to have vectors `dim` wide."""
    if embeddings == "glove":
        path = own_glove(dim) or downloads.obtain("glove")
    elif not (path := machine.locate(embeddings)).exists():
        raise RclibError(
            f"{path} does not exist. `embeddings` is glove, random or the path of a file of vectors."
        )
    next(_vectors(path, dim, ()))
    return path


def read_vectors(path: Path, dim: int, words: Collection[str]) -> dict[str, np.ndarray]:
    """The float32 vector of each of `words` that has one: the first, if it has several."""
    vectors, wanted = dict[str, np.ndarray](), set(words)
    for word, vector in _vectors(path, dim, wanted):
        if word in wanted:
            vectors.setdefault(word, vector)
    return vectors


def own_glove(dim: int) -> Path | None:
    """The copy on this machine that has this width, if there is one."""
    folder, name = machine.data_dir(), f"glove.6B.{dim}d.txt"
    archives = [
        *folder.glob("glove.6B.zip"),
        *sorted(folder.glob("glove.6B*.zip")),
    ]  # the whole before an excerpt
    for path in (folder / name, folder / "glove.6B" / name, *archives):
        if path.is_file() and any(member.path.name == name for member in members(path)):
            return path
    if dim not in GLOVE_WIDTHS:
        raise RclibError(
            f"GloVe has vectors of width {', '.join(map(str, GLOVE_WIDTHS))}, but `embedding_dim` is {dim}. "
            "Use one of those, or `-p embeddings random`."
        )
    return downloads.available("glove")


def _vectors(path: Path, dim: int, wanted: Collection[str]) -> Iterator[tuple[str, np.ndarray]]:
    """The first vector, and those of the wanted words, of the first file at `path` that is `dim` wide."""
    problem = f"{path} holds no word vectors. Expected UTF-8 text or word2vec's binary form, not a whole model."
    for member in members(path):
        if not is_single(path) and member.path.suffix.lower() not in (".txt", ".vec", ".bin"):
            continue
        start = member.start().removeprefix(BOM_UTF8).lstrip()
        header, is_binary = _HEADER.match(start), re.search(rb"[\0-\x08]", start[:4096])
        first_row = re.split(rb"[\r\n]", start)[0]
        width = int(header[2]) if header else len(re.findall(rb"\s(?:[-+.]*\d|nan)", first_row))
        if width == dim:
            read = _binary if header and is_binary else _text
            yield from read(member, dim, wanted, int(header[1]) if header else 0)
            return
        if width and (header or not is_binary):
            problem = f"{member.label}, line 1: found vectors of width {width}, but `embedding_dim` is {dim}."
    raise RclibError(problem)


def _text(
    member: Member, dim: int, wanted: Collection[str], promised: int
) -> Iterator[tuple[str, np.ndarray]]:
    """Only the first row and the wanted ones are parsed. `promised` is the header's count, if there is a header."""
    count, last = -1 if promised else 0, ""
    for line in lines(member):
        if not (word := _FIELD.search(line[1])):
            continue
        count, (number, last) = count + 1, line
        if count == 1 or (count and word[0] in wanted):
            cells = _FIELD.findall(last)[1:]
            if (
                len(cells) <= dim or count == 1
            ):  # a longer row is that of a phrase, such as "in 2015"
                yield word[0], _vector(cells, dim, f"{member.label}, line {number}")
    if count < promised:
        raise RclibError(
            f"{member.label} has {count:,} vectors, and its first line promises {promised:,}. {_CUT}"
        )
    if len(_FIELD.findall(last)) <= dim:
        raise RclibError(
            f"{member.label}, line {number}: the last row has fewer than {dim} numbers. {_CUT}"
        )


def _binary(
    member: Member, dim: int, wanted: Collection[str], promised: int
) -> Iterator[tuple[str, np.ndarray]]:
    """After the header: each word, a space, and its float32 numbers."""
    read = member.stream.read
    with read_errors(member.label):
        member.stream.readline()
        for count in range(promised):
            letters = bytearray()
            while (letter := read(1)) not in (b" ", b""):
                letters += letter
            word, numbers = letters.lstrip(b"\n").decode(errors="replace"), read(4 * dim)
            if len(numbers) < 4 * dim:
                raise RclibError(
                    f"{member.label} has {count:,} of the {promised:,} vectors that it promises. {_CUT}"
                )
            if word in wanted or not count:
                yield (
                    word,
                    _vector(
                        np.frombuffer(numbers, "<f4"), dim, f"{member.label}, vector {count + 1}"
                    ),
                )


def _vector(cells: list[str] | np.ndarray, dim: int, where: str) -> np.ndarray:
    try:
        vector = np.array(cells, dtype=np.float32)
    except ValueError as error:
        raise RclibError(f"{where}: {error}.") from error
    if len(vector) != dim or not np.isfinite(vector).all():
        raise RclibError(
            f"{where}: this row has width {len(vector)}, and must be {dim} finite numbers."
        )
    return vector
