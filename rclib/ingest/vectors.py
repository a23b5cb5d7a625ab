"""Word vectors: a word and its numbers on each line, as in GloVe, or word2vec's binary form."""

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
_NUMBER = re.compile(rb"\s(?:[-+.]*\d|nan)")
_CONTROL_BYTE = re.compile(rb"[\0-\x08]")
_GLOVE_FILE = re.compile(r"glove\.6B\.(\d+)d\.txt")
_CUT = "The file is cut short: fetch it again."


def locate_vectors(embeddings: str, dim: int) -> Path:
    """The file, folder or archive that `embeddings` means, which must have vectors `dim` wide."""
    if embeddings == "glove":
        return _locate_glove(dim)
    path = machine.locate(embeddings)
    if not path.exists():
        raise RclibError(
            f"{path} does not exist. `embeddings` is glove, random or the path of a file of "
            "vectors."
        )
    _check_width(path, dim)
    return path


def read_vectors(path: Path, dim: int, words: Collection[str]) -> dict[str, np.ndarray]:
    """The float32 vector of each of `words` that has one: the first, if it has several."""
    wanted = set(words)
    vectors: dict[str, np.ndarray] = {}
    for word, vector in _vectors(path, dim, wanted):
        if word in wanted:
            vectors.setdefault(word, vector)
    return vectors


def glove_file(dim: int) -> str:
    """The member of GloVe's zip that has this width."""
    return f"glove.6B.{dim}d.txt"


def own_glove(dim: int) -> Path | None:
    """The copy on this machine that has this width or, failing that, any whole download."""
    for path, widths in _glove_copies():
        if dim in widths:
            return path
    if dim not in GLOVE_WIDTHS:
        raise RclibError(
            f"GloVe has vectors of width {_listed(GLOVE_WIDTHS)}, but `embedding_dim` is {dim}. "
            "Use one of those, or `-p embeddings random`."
        )
    return downloads.available("glove")


def _locate_glove(dim: int) -> Path:
    path = own_glove(dim)
    try:
        path = path or downloads.obtain("glove", member=glove_file(dim))
        _check_width(path, dim)
    except RclibError as error:
        message = [f"This recipe needs GloVe of width {dim} (`embedding_dim`): {glove_file(dim)}."]
        for copy, widths in _glove_copies():
            if widths and dim not in widths:
                message.append(f"{copy} has only width {_listed(widths)}.")
        raise RclibError("\n".join([*message, str(error)])) from error
    return path


def _glove_copies() -> Iterator[tuple[Path, list[int]]]:
    """Each file or zip of GloVe on this machine, in order of preference, with its widths."""
    for folder in downloads.folders():
        for place in (folder, folder / "glove.6B"):
            for file in sorted(place.glob("glove.6B.*d.txt")):
                yield file, _widths([file.name])
        whole = folder / "glove.6B.zip"
        for archive in sorted(folder.glob("glove.6B*.zip"), key=lambda path: (path != whole, path)):
            yield archive, _widths([member.path.name for member in members(archive)])


def _widths(file_names: list[str]) -> list[int]:
    matches = map(_GLOVE_FILE.fullmatch, file_names)
    return [int(match[1]) for match in matches if match]


def _listed(widths: Collection[int]) -> str:
    return ", ".join(map(str, widths))


def _check_width(path: Path, dim: int) -> None:
    """Read the first vector, which fails unless there is one of this width."""
    next(_vectors(path, dim, ()))


def _vectors(path: Path, dim: int, wanted: Collection[str]) -> Iterator[tuple[str, np.ndarray]]:
    """The first vector and the wanted ones, from the first file at `path` that is `dim` wide."""
    problem = (
        f"{path} holds no word vectors. Expected UTF-8 text or word2vec's binary form, not a whole "
        "model."
    )
    for member in members(path):
        if not is_single(path) and member.path.suffix.lower() not in (".txt", ".vec", ".bin"):
            continue
        start = member.start().removeprefix(BOM_UTF8).lstrip()
        is_binary = _CONTROL_BYTE.search(start[:4096]) is not None
        header = _HEADER.match(start)
        if header:
            promised = int(header[1])
            width = int(header[2])
        else:
            promised = 0
            first_row = re.split(rb"[\r\n]", start)[0]
            width = len(_NUMBER.findall(first_row))
        if width == dim:
            read = _binary if header and is_binary else _text
            yield from read(member, dim, wanted, promised)
            return
        if width and (header or not is_binary):
            problem = (
                f"{member.label}, line 1: found vectors of width {width}, but `embedding_dim` is "
                f"{dim}."
            )
    raise RclibError(problem)


def _text(
    member: Member, dim: int, wanted: Collection[str], promised: int
) -> Iterator[tuple[str, np.ndarray]]:
    """Only the first row and the wanted ones are parsed. `promised` is a header's count, or 0."""
    has_header = promised > 0
    count = 0
    last_number = 1
    last_row = ""
    for number, row in lines(member):
        word = _FIELD.search(row)
        if not word:
            continue
        if has_header:
            has_header = False
            continue
        count += 1
        last_number = number
        last_row = row
        if count == 1 or word[0] in wanted:
            cells = _FIELD.findall(row)[1:]
            is_phrase = count > 1 and len(cells) > dim  # such as "in 2015"
            if not is_phrase:
                yield word[0], _vector(cells, dim, f"{member.label}, line {number}")
    if count < promised:
        raise RclibError(
            f"{member.label} has {count:,} vectors, and its first line promises {promised:,}. "
            f"{_CUT}"
        )
    if len(_FIELD.findall(last_row)) <= dim:
        raise RclibError(
            f"{member.label}, line {last_number}: the last row has fewer than {dim} numbers. {_CUT}"
        )


def _binary(
    member: Member, dim: int, wanted: Collection[str], promised: int
) -> Iterator[tuple[str, np.ndarray]]:
    """After the header: each word, a space, and its float32 numbers."""
    stream = member.stream
    with read_errors(member.label):
        stream.readline()
        for count in range(promised):
            letters = bytearray()
            while (letter := stream.read(1)) not in (b" ", b""):
                letters += letter
            word = letters.lstrip(b"\n").decode(errors="replace")
            numbers = stream.read(4 * dim)
            if len(numbers) < 4 * dim:
                raise RclibError(
                    f"{member.label} has {count:,} of the {promised:,} vectors that it promises. "
                    f"{_CUT}"
                )
            if count == 0 or word in wanted:
                where = f"{member.label}, vector {count + 1}"
                yield word, _vector(np.frombuffer(numbers, "<f4"), dim, where)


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
