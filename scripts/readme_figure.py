"""Draw docs/scores.png: the shipped scores beside the published ones.

Run `python scripts/readme_figure.py` after the tables in outputs/reference change.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

from rclib.lab.analysis import published
from rclib.lab.analysis.plots import OURS, PUBLISHED, dots
from rclib.lab.analysis.rows import PAPERS_READER

ROOT = Path(__file__).resolve().parents[1]
TABLES = ROOT / "outputs" / "reference" / "cnn_full" / "tables"


def shipped_scores() -> pd.DataFrame:
    """A row for each system and split, under the manual's name for the system."""
    # Table 2 comes first, as it has the means over seeds.
    table = pd.concat(pd.read_csv(TABLES / f"{name}.csv") for name in ("table_2", "beyond"))
    table["system"] = table.system.replace(r" \(.*", "", regex=True)
    return table.drop_duplicates(["system", "split"])


def scores() -> pd.DataFrame:
    """Our accuracy on rebuilt test, and the published one, for the systems that have both."""
    table = shipped_scores().query("split == 'test'")
    table = table[~table.system.str.contains("original ids")]
    table["published"] = [published.accuracy(name, "cnn", "test") for name in table.name]
    table = table.dropna(subset="published").set_index("system")
    table["leads"] = table.index.str.startswith(PAPERS_READER)
    table = table.sort_values(["leads", "value"], ascending=False)
    return table.rename(index=lambda name: with_ensemble_size(name, table.runs))


def with_ensemble_size(name: str, seeds: pd.Series) -> str:
    members = name.removesuffix(", ensemble")
    return name if members == name else f"{name} of {seeds[members]}"


def draw(table: pd.DataFrame, out: Path) -> None:
    plt.rcParams["font.size"] = 9
    figure, ax = plt.subplots(figsize=(8, 4.4), layout="constrained")
    dots(ax, table, "Ours, on rebuilt CNN test (95% interval)", color=OURS, markersize=4, capsize=2)
    theirs = {
        "marker": "D",
        "markersize": 5,
        "markerfacecolor": "none",
        "linestyle": "",
        "color": PUBLISHED,
    }
    ax.plot(table.published, range(len(table)), label="Published, on official CNN test", **theirs)
    ax.set_xlabel("Accuracy (%)")
    ax.grid(alpha=0.25)
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(loc="lower right", framealpha=1)
    figure.supxlabel(
        "Unless a row has the paper's recipe, our networks have newer ones than were published.",
        fontsize=8,
    )
    figure.savefig(out, dpi=110)


if __name__ == "__main__":
    draw(scores(), ROOT / "docs" / "scores.png")
