"""The committed results are small, hold no news text, and are what the README and the manual say."""

import re

import pandas as pd
import pytest

from rclib import machine

ROOT = machine.shipped()
REFERENCE = ROOT / "outputs" / "reference"


def measured():
    tables = [pd.read_csv(REFERENCE / "cnn_rebuilt" / "tables" / f"{name}.csv") for name in ("table_2", "beyond")]
    return pd.concat(tables).query("split == 'eval'").drop_duplicates("system").set_index("system").value


def test_it_is_under_3_mb():
    assert 500_000 < sum(file.stat().st_size for file in REFERENCE.rglob("*.*")) < 3_000_000


def test_it_has_no_news_text_and_no_paths_but_the_demo_has_its_examples():
    for file in (file for file in REFERENCE.rglob("*.*") if file.suffix != ".png"):
        text = re.sub(r"base64,[^\"]+", "", file.read_text(encoding="utf-8"))
        assert not re.search(r"/(tmp|home|root|work|Users)/", text), file
        quotes = bool(re.search(r"@entity\d+ +[a-z]+ |[a-z] @entity\d", re.sub(r"<code>.*?</code>|<[^>]+>", "", text)))
        assert quotes == ("example-browser" in text) == (file.parent.name == "demo"), file


@pytest.mark.parametrize(
    ("row", "system"),
    list(
        {
            "Word distance": "Word distance",
            "Classifier": "Classifier",
            "Stanford reader": "Stanford reader, relabeling",
            "Attention Sum": "Attention Sum Reader",
            "Gated-Attention": "Gated-Attention Reader",
            "`best_from_scratch`": "Best from scratch",
            "`masked_lm`": "Masked language model",
            "`best`": "Best blend",
        }.items()
    ),
)
def test_the_readme_quotes_them(row, system):
    (quoted,) = re.findall(rf"^\| {row}[^|]*\| ([\d.]+) ", (ROOT / "README.md").read_text(encoding="utf-8"), re.M)
    assert quoted == f"{measured()[system]:.1f}"


def test_every_link_in_the_manual_leads_somewhere():
    for page in (ROOT / "README.md", REFERENCE / "README.md", *ROOT.glob("docs/*.md")):
        for link in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / link).exists(), f"{page.name}: {link}"
