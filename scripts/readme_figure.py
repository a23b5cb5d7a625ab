"""Draw docs/scores.png: the shipped scores beside the published ones.

Run `python scripts/readme_figure.py` after the tables in outputs/reference change.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

from rclib.lab.analysis import published
from rclib.lab.analysis.plots import OURS, PUBLISHED, dots

ROOT = Path(__file__).resolve().parents[1]
TABLES = ROOT / "outputs" / "reference" / "cnn_full" / "tables"


def shipped_scores() -> pd.DataFrame:
    """A row for each system and split, under the README's name for the system."""
    # Table 2 comes first, as it has the means over seeds.
    table = pd.concat(pd.read_csv(TABLES / f"{name}.csv") for name in ("table_2", "beyond"))
    shortened = {r" \(relabel=False.*": ", original ids", r" \(.*": ""}
    table["system"] = table.system.replace(shortened, regex=True)
    return table.drop_duplicates(["system", "split"])


def published_score(row: pd.Series) -> float | None:
    system = row.get("name") or row.run_names.partition("-")[0]
    return published.accuracy(system, "cnn", "test", relabel="original ids" not in row.system)


def scores() -> pd.DataFrame:
    """A row for each system, best first: our accuracy on rebuilt test, and the published one."""
    table = shipped_scores().query("split == 'test'")
    table["published"] = [published_score(row) for _, row in table.iterrows()]
    table["system"] = table.system.where(table.warning.isna(), table.system + " *")
    return table.set_index("system").sort_values("value", ascending=False)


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
    ax.legend(loc="upper left", framealpha=1)
    figure.supxlabel(
        "* Pretrained, and may have seen these articles.\n"
        "Our readers have newer training recipes than the published ones, "
        "and differ in size and in epochs.",
        fontsize=8,
    )
    figure.savefig(out, dpi=110)


if __name__ == "__main__":
    draw(scores(), ROOT / "docs" / "scores.png")
