"""A table of `compare` as Markdown or LaTeX, in which a user's text stays text."""

import re

import pandas as pd

GREEK_LETTERS = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
GREEK_NAMES = """alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho
    sigma tau upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"""
LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},
    **{a: f"$\\{name}$" for a, name in zip(GREEK_LETTERS, GREEK_NAMES.split(), strict=True)},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    "≈": r"$\approx$",
    "−": "$-$",
    "`": r"\`{}",
    '"': r"\texttt{\char34}",
}
# Its special characters; an underscore that is not inside a word; and a bracket that makes a link
MARKDOWN = re.compile(r"[\\`*|<>&$~]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[])")


def markdown(table: pd.DataFrame) -> str:
    lines = [list(map(_in_markdown, ["system", *table]))]
    lines.append(["---", *["---:"] * len(table.columns)])
    lines += [list(map(_in_markdown, cells)) for cells in table.itertuples()]
    body = "".join(f"| {' | '.join(cells)} |\n" for cells in lines)
    return f"{body}\n{_in_markdown(table.attrs['caption'])}\n"


def _in_markdown(text: str) -> str:
    return MARKDOWN.sub(r"\\\g<0>", text)


def latex(table: pd.DataFrame) -> str:
    """A `table` that needs only booktabs. Each split is a block of rows, so that it fits a page."""
    splits = {column.split()[0]: column for column in table if " (n = " in column}
    present = {column.split()[-1] for column in table}
    kinds = [kind for kind in ("EM", "F1", "difference") if kind in present]
    head = ["System", "Runs", "Accuracy", *(kind[0].upper() + kind[1:] for kind in kinds)]
    lines = [
        r"% Needs \usepackage{booktabs}",
        r"\begin{table}",
        r"\centering\small",
        r"\begin{tabular}{l" + "r" * (len(head) - 1) + "}",
        r"\toprule",
        " & ".join(head) + r" \\",
    ]
    for split, column in splits.items():
        lines += [r"\midrule", rf"\multicolumn{{{len(head)}}}{{l}}{{\emph{{{column}}}}} \\"]
        for name, row in table[table[column] != ""].iterrows():
            figures = [row["runs"], row[column], *(row.get(f"{split} {k}", "") for k in kinds)]
            figures = [figure.replace("-", "$-$") for figure in figures]
            lines.append(" & ".join([_in_latex(str(name)), *figures]) + r" \\")
    caption = _in_latex(table.attrs["caption"])
    lines += [r"\bottomrule", r"\end{tabular}", rf"\caption{{{caption}}}", r"\end{table}", ""]
    return "\n".join(lines)


def _in_latex(text: str) -> str:
    escaped = "".join(LATEX.get(character, character) for character in text)
    return re.sub(r"-(?=-)", "-{}", escaped)  # two hyphens would become a dash
