import pytest

from rclib.config.yaml_files import read_yaml
from rclib.util.errors import RclibError

BOMB = "a0: &a0 [x, x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)
)
MERGES = "a0: &a0 {x: 1}\n" + "".join(
    f"a{n + 1}: &a{n + 1} {{<<: [{f'*a{n}, ' * 9}]}}\n" for n in range(12)
)


def read(tmp_path, text):
    (tmp_path / "a.yaml").write_bytes(text.encode("latin-1"))
    return read_yaml(tmp_path / "a.yaml")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("010", 10),
        ("08", 8),
        ("1_000", 1000),
        ("0.5", 0.5),
        ("1:30", "1:30"),
        ("2015-04-01", "2015-04-01"),
    ],
)
def test_values_are_read_as_they_were_meant(tmp_path, text, value):
    assert read(tmp_path, f"\xef\xbb\xbfa: &same {text} \r\nb: *same") == {"a": value, "b": value}


BAD = {
    'line 3: found duplicate key "epochs"': "epochs: 5\nseed: 1\n'epochs': 2",
    'duplicate key "seed"': "grid: {seed: 1, seed: 2}",
    "depth": "a: " + "[" * 50_000,
    "aliases": BOMB,
    "more than 20 aliases": MERGES,
    "over the limit": "a: " + "x" * 300_000,
    "not UTF-8": "a: caf\xe9",
    "name: value": "- a",
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_file_is_refused_in_one_line(tmp_path, cause):
    with pytest.raises(RclibError, match=rf"^\S*a\.yaml .*{cause}.*$"):
        read(tmp_path, BAD[cause])
