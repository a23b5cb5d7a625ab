import gzip
import zipfile

import numpy as np
import pytest

from rclib.ingest.vectors import locate_vectors, read_vectors
from rclib.util import machine
from rclib.util.errors import RclibError

TEXT = "the 1 2 3\n. . . 0 0 0\n. 4 5 6\n2 7 8 9\nthe 0 0 0\nunused x y z\n"


def as_lists(vectors):
    return {word: vector.tolist() for word, vector in vectors.items()}


def wide(dim):
    return "the" + " 0.5" * dim + "\n"


@pytest.mark.parametrize(
    "text", [TEXT, "6 3\n" + TEXT, "\ufeff\n" + TEXT.replace(" ", "\t").replace("\n", " \r\n")]
)
def test_only_wanted_rows_are_parsed(tmp_path, text):
    (tmp_path / "mine.vec").write_bytes(text.encode())
    vectors = read_vectors(
        locate_vectors(str(tmp_path / "mine.vec"), 3), 3, ["the", ".", "2", "absent"]
    )
    assert as_lists(vectors) == {"the": [1, 2, 3], ".": [4, 5, 6], "2": [7, 8, 9]}
    assert vectors["the"].dtype == np.float32


@pytest.mark.parametrize(
    "name", ["glove.6B.100d.txt", "glove.6B/glove.6B.100d.txt", "glove.6B.zip", "glove.6B (1).zip"]
)
def test_glove_is_found_where_the_user_put_it(name):
    path = machine.data_dir() / name
    path.parent.mkdir(parents=True)
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            for dim in (50, 100, 200):
                archive.writestr(f"glove.6B.{dim}d.txt", wide(dim))
    else:
        path.write_text(wide(100))
    assert locate_vectors("glove", 100) == path
    assert as_lists(read_vectors(path, 100, {"the"})) == {"the": [0.5] * 100}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (wide(50), r"a\.txt, line 1: .*width 50, but `embedding_dim` is 3"),
        ("a 1 2 3\nthe 1 2\n", "line 2: .*width 2"),
        ("a 1 2 3\nthe 1 x 3\n", "line 2: .*'x'"),
        ("the 1 nan 3\n", "line 1: .*finite"),
        ("caf\xe9 1 2 3\n", "line 1: not UTF-8"),
        ("Dear reader\n", "no word vectors"),
        ("", "no word vectors"),
    ],
)
def test_bad_vectors(tmp_path, text, message):
    (tmp_path / "a.txt").write_text(text, encoding="latin-1")
    with pytest.raises(RclibError, match=message):
        read_vectors(tmp_path / "a.txt", 3, {"the"})


VECTORS = {"in": [1, 2, 3], "caf\xe9": [0.5, -10, 0], "the": [4, 5, 6]}
PLAIN = "".join(
    f"{word} {' '.join(map(str, vector))}\n" for word, vector in VECTORS.items()
).encode()
ROWS = [word.encode() + b" " + np.float32(vector).tobytes() for word, vector in VECTORS.items()]
FORMS = {
    "a.vec.gz": gzip.compress(b"3 3\n" + PLAIN),
    "a.bin": b"3 3\n" + b"\n".join(ROWS) + b"\n",
    "gensim.bin.gz": gzip.compress(b"3 3\n" + b"".join(ROWS)),
    "phrases.txt": b"a 0 0 0\nin 2015 7 8 9\nin -5 7 8 9\nin 3.5 hours 7 8 9\n"
    + PLAIN
    + b"the 1 2 7 8 9\n",
}


@pytest.mark.parametrize("name", FORMS)
def test_other_forms_of_the_same_vectors(tmp_path, name):
    (tmp_path / name).write_bytes(FORMS[name])
    assert as_lists(read_vectors(locate_vectors(str(tmp_path / name), 3), 3, VECTORS)) == VECTORS


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.vec", b"2000 3\n" + PLAIN, "has 3 vectors.*promises 2,000.*cut short"),
        ("a.txt", PLAIN[:-3], "line 3.*cut short"),
        ("a.txt", PLAIN + b"wor", "line 4.*cut short"),
        ("a.txt", PLAIN + bytes(100), "line 4.*cut short"),
        ("a.bin", FORMS["a.bin"][:-5], "cut short"),
        ("a.vec.gz", FORMS["a.vec.gz"][:-10], "truncated"),
        ("cc.bin", b"\xba\x16O/\x0c\0\0\0", "not a whole model"),
    ],
    ids=range(7),
)
def test_a_cut_file_is_refused_though_the_wanted_words_are_whole(tmp_path, name, data, message):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(RclibError, match=message):
        read_vectors(tmp_path / name, 3, {"in"})


def test_mistakes_are_found_before_any_reading(tmp_path):
    (tmp_path / "a.txt").write_text(wide(50))
    for embeddings, dim, message in [
        (str(tmp_path / "a.txt"), 100, "width 50"),
        ("glvoe", 100, "does not exist"),
        ("glove", 64, "`embedding_dim` is 64"),
        ("glove", 100, r"(?s)glove\.6B\.zip.*-p embeddings random"),
    ]:
        with pytest.raises(RclibError, match=message):
            locate_vectors(embeddings, dim)


@pytest.mark.realdata
def test_real_glove(real_data, monkeypatch):
    monkeypatch.setenv("RCLIB_DATA", str(real_data))
    vectors = read_vectors(locate_vectors("glove", 100), 100, {"the", ",", "@entity0"})
    assert {word: vector.shape for word, vector in vectors.items()} == {"the": (100,), ",": (100,)}
