"""One table of some systems, fit for a paper: accuracies with intervals, and paired differences from the first."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from rclib import user_code
from rclib.errors import RclibError, unknown
from rclib.ingest.formats.spreadsheets import write_csv
from rclib.lab.analysis.ablations import difference, variant_row
from rclib.lab.analysis.recipes import command
from rclib.lab.analysis.tables import Row, found_row, row_of
from rclib.lab.runs.run import Run, is_finished
from rclib.lab.runs.study import Study
from rclib.lab.systems.table import ENSEMBLE, SYSTEMS, VARIANTS
from rclib.settings import Settings
from rclib.storage import write_text

LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}"}
LATEX |= {character: f"\\{character}" for character in "&%$#_{}"}
LATEX |= {"≤": r"$\leq$", "≥": r"$\geq$", "≈": r"$\approx$", "−": "$-$", "`": r"\`{}", '"': r"\texttt{\char34}"}
GREEK = """alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi
    omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"""
LATEX |= {
    letter: f"$\\{name}$" for letter, name in zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ", GREEK.split(), strict=True)
}


def compare(dataset: str | Path | Settings | Study, *systems: Any, out: Any = None, **changes: Any) -> pd.DataFrame:
    """The table, as text. A system is a name, a run or a user's code. `out` also writes a .tex, .md or .csv file."""
    kind = Path(out).suffix.lower() if out else ".md"
    if kind not in (".tex", ".md", ".csv"):
        raise RclibError(f"{out} should end in .tex, .md or .csv.")
    listed = [each for system in systems for each in (system if isinstance(system, list | tuple) else [system])]
    if not listed:
        raise RclibError("Name the systems to compare. Differences are from the first.")
    study = dataset if isinstance(dataset, Study) else Study(dataset, **changes)
    rows = [_row(study, system) for system in listed]
    if idle := [row for row in rows if not any(map(row.covers, study.data.scored.values()))]:
        raise RclibError(f"{idle[0].title} has no predictions for the questions of {study.data.label}.")
    numbers = _numbers(rows, study)
    table = _readable(numbers)
    table.attrs["caption"] = (
        f"Accuracy in % [95% interval] on {study.data.label}"
        + (f"; eval is {study.data.label_of('eval')}" if "eval" in study.data.splits else "")
        + f". Differences are from {table.index[0]}, paired by question. With several runs, the mean over seeds."
    )
    if out and kind == ".csv":
        write_csv(Path(out).expanduser(), numbers.round(3))
    elif out:
        write_text(Path(out).expanduser(), latex(table) if kind == ".tex" else markdown(table))
    return table


def _row(study: Study, system: Any) -> Row:
    """What has been run. Only a system that needs no training, or a blend `a+b` of runs, is made."""
    if isinstance(system, Run):
        return row_of(system)
    if isinstance(system, str):
        if run := _extra(study, system) or _by_id(study, system):
            return row_of(run)
        if "+" in system and not Path(system.partition(":")[0]).exists():
            parts = [_row(study, part.strip()) for part in system.split("+")]
            return row_of(study.blend([run for part in parts for run in part.runs]))
        if system.endswith(ENSEMBLE):
            if len(seeds := _row(study, system.removesuffix(ENSEMBLE)).runs) < 2:
                raise RclibError(f"{system} needs runs with two seeds or more, and there is one.")
            return row_of(study.ensemble(seeds, latest=False))
        if system in VARIANTS:
            if (row := variant_row(study, system, train=False)).runs:
                return row
            raise RclibError(f"{system} has not been run. `{command(study, row.system, system)}` makes it.")
    if isinstance(system, str | Path) and is_finished(Path(system)):
        return row_of(study.run(system))
    if isinstance(system, str) and system not in SYSTEMS and not user_code.is_name(system):
        if system in study.latest.notes():
            raise RclibError(f"{system} was run on other questions. Give the -p parameters that it was made with.")
        raise unknown("system or run", system, [*SYSTEMS, *(run.name for run in study.extras())])
    plan = study.plan(system)
    if not plan.entry.learns or study.settings.trained_on or "train" not in study.data.splits:
        return row_of(study.run(system))  # which trains nothing here, and says so if it would have to
    if not (row := found_row(study, system)).runs:
        raise RclibError(f"{plan.key} has not been run with these settings. `{command(study, plan.system)}` makes it.")
    return row


def _extra(study: Study, name: str) -> Run | None:
    """A user's own run, by its name or its title."""
    return study.extra(name) or next((run for run in study.extras() if run.title == name and name not in SYSTEMS), None)


def _by_id(study: Study, name: str) -> Run | None:
    run = study.store.open(Path(name).name) if re.search(r"-[0-9a-f]{16}/?$", name) else None
    return run if run and run.record["corpus"] == study.corpus else None


def _numbers(rows: list[Row], study: Study) -> pd.DataFrame:
    data, lines = study.data, []
    reader = found_row(study, "stanford_reader") if any(row.is_reader for row in rows) else None
    for place, row in enumerate(rows):
        is_alike = sum(other.title == row.title for other in rows) > 1
        name = f"{row.title} ({place + 1}: {row.runs[0].id[-16:-10]})" if is_alike else row.title
        for split, corpus in ((split, corpus) for split, corpus in data.scored.items() if row.covers(corpus)):
            line = {"system": name, "split": split, "n": len(corpus), "runs": len(row.runs)}
            line |= dict(zip(("accuracy", "low", "high"), row.accuracy(corpus), strict=True))
            if place and rows[0].covers(corpus) and (gap := difference(row, rows[0], corpus, reader)):
                line |= dict(zip(("difference", "difference_low", "difference_high"), gap, strict=True))
            lines.append(line | row.text_scores(corpus) | {"data": data.label_of(split)})
    table = pd.DataFrame(lines)
    return table[sorted(table, key=lambda name: name == "data")]


def _readable(numbers: pd.DataFrame) -> pd.DataFrame:
    cells: dict[str, dict[str, str]] = {}
    for line in numbers.to_dict("records"):
        split, own = (
            f"{line['split']} (n = {line['n']:,})",
            cells.setdefault(line["system"], {"runs": str(line["runs"])}),
        )
        own[split] = f"{line['accuracy']:.1f} [{line['low']:.1f}, {line['high']:.1f}]"
        for name, title in (("exact_match", "EM"), ("f1", "F1")):
            own |= {f"{line['split']} {title}": f"{line[name]:.1f}"} if name in line else {}
        if pd.notna(gap := line.get("difference")):
            interval = f"[{line['difference_low']:+.1f}, {line['difference_high']:+.1f}]"
            own[f"{line['split']} difference"] = f"{gap:+.1f} {interval}"
    table, order = pd.DataFrame(list(cells.values()), list(cells)).fillna(""), ["runs", "dev", "test", "eval"]
    return table[sorted(table, key=lambda name: order.index(name.split()[0]))].rename_axis("system")


def markdown(table: pd.DataFrame) -> str:
    def text(raw: str) -> str:
        return re.sub(r"[\\`*|<>&$~]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[])", r"\\\g<0>", raw)

    head, *body = ([text(cell) for cell in line] for line in (["system", *table], *table.itertuples()))
    lines = [head, ["---", *["---:"] * len(table.columns)], *body]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines) + f"\n{text(table.attrs['caption'])}\n"


def latex(table: pd.DataFrame) -> str:
    """A `table` that needs only the package booktabs. Each split is a block of rows, so that it fits a page."""

    def text(raw: str) -> str:
        return re.sub(r"-(?=-)", "-{}", "".join(LATEX.get(character, character) for character in raw))

    def number(cell: str) -> str:
        return cell.replace("-", "$-$")

    splits = {name.split()[0]: name for name in table if " (n = " in name}
    kinds = [kind for kind in ("EM", "F1", "difference") if any(f"{split} {kind}" in table for split in splits)]
    head = ["System", "Runs", "Accuracy", *(kind[0].upper() + kind[1:] for kind in kinds)]
    lines = [rf"\begin{{tabular}}{{l{'r' * (len(head) - 1)}}}", r"\toprule", " & ".join(head) + r" \\"]
    for split, column in splits.items():
        lines += [r"\midrule", rf"\multicolumn{{{len(head)}}}{{l}}{{\emph{{{column}}}}} \\"]
        for name, row in table[table[column] != ""].iterrows():
            figures = [row["runs"], row[column], *(row.get(f"{split} {kind}", "") for kind in kinds)]
            lines.append(" & ".join([text(str(name)), *map(number, figures)]) + r" \\")
    lines += [r"\bottomrule", r"\end{tabular}", rf"\caption{{{text(table.attrs['caption'])}}}"]
    opening = [r"% Needs \usepackage{booktabs}", r"\begin{table}", r"\centering\small"]
    return "\n".join([*opening, *lines, r"\end{table}", ""])
