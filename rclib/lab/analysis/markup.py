"""A table of `compare` as Markdown or LaTeX, in which a user's text stays text."""

import re

import pandas as pd

STARTS = {
    ".tex": r"% Needs \usepackage{booktabs}",
    ".md": "| system |",
    ".csv": "system,split,n,runs",
}  # of each kind
LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}"}
LATEX |= {character: f"\\{character}" for character in "&%$#_{}"}
LATEX |= {
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    "≈": r"$\approx$",
    "−": "$-$",
    "`": r"\`{}",
    '"': r"\texttt{\char34}",
}
GREEK = """alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi
    omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"""
LATEX |= {
    letter: f"$\\{name}$"
    for letter, name in zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ", GREEK.split(), strict=True)
}


def markdown(table: pd.DataFrame) -> str:
    def text(raw: str) -> str:
        return re.sub(r"[\\`*|<>&$~]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[])", r"\\\g<0>", raw)

    head, *body = (
        [text(cell) for cell in line] for line in (["system", *table], *table.itertuples())
    )
    lines = [head, ["---", *["---:"] * len(table.columns)], *body]
    return (
        "".join(f"| {' | '.join(line)} |\n" for line in lines)
        + f"\n{text(table.attrs['caption'])}\n"
    )


def latex(table: pd.DataFrame) -> str:
    """A `table` that needs only the package booktabs. Each split is a block of rows, so that it fits a page."""

    def text(raw: str) -> str:
        return re.sub(
            r"-(?=-)", "-{}", "".join(LATEX.get(character, character) for character in raw)
        )

    def number(cell: str) -> str:
        return cell.replace("-", "$-$")

    splits = {name.split()[0]: name for name in table if " (n = " in name}
    kinds = [
        kind
        for kind in ("EM", "F1", "difference")
        if any(f"{split} {kind}" in table for split in splits)
    ]
    head = ["System", "Runs", "Accuracy", *(kind[0].upper() + kind[1:] for kind in kinds)]
    lines = [
        rf"\begin{{tabular}}{{l{'r' * (len(head) - 1)}}}",
        r"\toprule",
        " & ".join(head) + r" \\",
    ]
    for split, column in splits.items():
        lines += [r"\midrule", rf"\multicolumn{{{len(head)}}}{{l}}{{\emph{{{column}}}}} \\"]
        for name, row in table[table[column] != ""].iterrows():
            figures = [
                row["runs"],
                row[column],
                *(row.get(f"{split} {kind}", "") for kind in kinds),
            ]
            lines.append(" & ".join([text(str(name)), *map(number, figures)]) + r" \\")
    lines += [r"\bottomrule", r"\end{tabular}", rf"\caption{{{text(table.attrs['caption'])}}}"]
    opening = [STARTS[".tex"], r"\begin{table}", r"\centering\small"]
    return "\n".join([*opening, *lines, r"\end{table}", ""])
