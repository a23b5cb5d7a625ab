"""The `rclib` command. Each command imports what it needs, so that `rclib --help` is instant."""

import io
import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from rclib.util.errors import RclibError
from rclib.util.outputs import check_output

app = typer.Typer(
    help="Reproduce Chen, Bolton and Manning (2016) on CNN and Daily Mail reading comprehension.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
Dataset = Annotated[
    str, typer.Argument(help="The name of a file in params/, or the path of a YAML file.")
]
Questions = Annotated[Path, typer.Argument(help="A file, a folder or an archive of questions.")]
_PAIR = "\0"  # joins the two words after -p, as typer has no option that both repeats and takes two values
Changes = Annotated[
    list[str] | None,
    typer.Option("-p", metavar="NAME VALUE", help="Change a parameter. May repeat."),
]


@app.command()
def run(
    dataset: Dataset,
    notebooks: Annotated[
        list[str] | None, typer.Argument(help="Notebook numbers. Default: the report's.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what it would download and train.")
    ] = False,
    changes: Changes = None,
) -> None:
    """Run notebooks, then write the report."""
    from rclib.lab.launch.chapters import run_chapters
    from rclib.lab.runs.study import Study

    run_chapters(Study(dataset, **_parameters(changes)), notebooks or [], dry_run)
    if not dry_run:
        report(dataset, changes=changes)


@app.command()
def report(
    dataset: Dataset,
    out: Annotated[
        Path | None, typer.Option(help="A new folder for the report, tables, figures and settings.")
    ] = None,
    changes: Changes = None,
) -> None:
    """Write the report of what has been run. `-p show_text false` leaves out passages and questions."""
    from rclib.config.files import load_settings
    from rclib.lab.report import write_report

    print(write_report(load_settings(dataset, **_parameters(changes)), out))


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(help="Where to put notebooks/ and params/.")],
) -> None:
    """Copy the notebooks and data sets out, to edit them. No file is overwritten."""
    from rclib.lab.launch.starter import copy_out

    copied, kept = copy_out(folder.expanduser())
    for file in kept:
        print(f"Kept {file}, which differs from rclib's.")
    print(
        f"Copied {len(copied)} file{'s' * (len(copied) != 1)} to {folder}. rclib uses them when it is run there."
    )


@app.command()
def check(
    path: Questions,
    answers: Annotated[
        bool, typer.Option(help="Whether the questions should have answers.")
    ] = True,
    only: Annotated[
        str | None, typer.Option(help="The kind of Children's Book Test files: NE or CN.")
    ] = None,
    changes: Changes = None,
) -> None:
    """Read questions, and print their statistics and every fault as JSON."""
    from rclib.config.settings import Settings
    from rclib.data.questions import MAX_FAULTS
    from rclib.ingest.check import check

    found = check(path, Settings().but(**_parameters(changes)), answers, only)
    print(json.dumps(found, indent=2, ensure_ascii=False))
    if faults := found["faults"]:
        raise RclibError(f"Faults: {len(faults):,}. At most {MAX_FAULTS:,} are listed.")


@app.command()
def predict(
    system: Annotated[
        str, typer.Argument(help="A run's folder, a system such as classifier, or FILE.py:NAME.")
    ],
    path: Questions,
    out: Annotated[Path, typer.Option(help="The CSV file to write.")],
    dataset: Annotated[str, typer.Option(help="The data set whose run answers.")] = "demo",
    changes: Changes = None,
) -> None:
    """Answer questions, and write id, prediction and probability as CSV."""
    from rclib import predict
    from rclib.ingest.formats.spreadsheets import write_csv

    out = out.expanduser()
    check_output(out, "id,prediction,probability", inputs=[path.expanduser()])
    table = predict(system, path, dataset, **_parameters(changes))
    write_csv(out, table)
    print(f"Wrote {len(table):,} predictions to {out}")


@app.command()
def answer(
    article: Annotated[Path, typer.Argument(help="A text file.")],
    questions: Annotated[
        list[str] | None, typer.Argument(help='As in "___ won the final", or "Who won?".')
    ] = None,
    file: Annotated[
        Path | None, typer.Option("--questions", help="A file with a question on each line.")
    ] = None,
    dataset: Annotated[
        str | None, typer.Option(help="Answer with this data set's best run.")
    ] = None,
    system: Annotated[
        str | None, typer.Option(help="A system or a run's folder. Default: the language model.")
    ] = None,
    top: Annotated[int, typer.Option(min=1, help="How many names to show.")] = 5,
    changes: Changes = None,
) -> None:
    """Answer questions about an article, and show the likeliest names and the supporting sentence."""
    from rclib import answer
    from rclib.lab.asking.answer import as_text

    parameters = _parameters(changes)
    if named := parameters.keys() & {"article", "question", "system"}:
        raise RclibError(
            f"`{named.pop()}` is an argument or an option of this command, not a -p parameter."
        )
    if file and questions:
        raise RclibError("Give questions, or --questions FILE, but not both.")
    answers = answer(article, file or questions or [], dataset, system, **parameters)
    print(as_text(answers, top))
    if any(found.refusal for found in answers):
        raise typer.Exit(1)


@app.command()
def export(
    dataset: Dataset,
    out: Annotated[Path, typer.Option(help="The folder for train.jsonl, dev.jsonl and the rest.")],
    probes: Annotated[
        bool, typer.Option("--probes", help="Write chapter 6's probes, and not the splits.")
    ] = False,
    changes: Changes = None,
) -> None:
    """Write a data set's questions as JSON Lines, for a model in any framework."""
    from rclib.ingest.export import export
    from rclib.lab.analysis.mistakes.probes import probe_sets
    from rclib.lab.runs.study import Study

    data = Study(dataset, **_parameters(changes)).data
    sets = (
        probe_sets(data)
        if probes
        else {split: each for split, each in data.splits.items() if split != "wide"}
    )
    for file, corpus in zip(export(sets, out.expanduser()), sets.values(), strict=True):
        print(f"Wrote {len(corpus):,} questions of {data.label} to {file}")


@app.command()
def score(
    file: Annotated[Path, typer.Argument(help="A table with the columns id and prediction.")],
    dataset: Annotated[str, typer.Option(help="The data set whose questions it answers.")],
    name: Annotated[str, typer.Option(help="What the tables are to call it.")],
    changes: Changes = None,
) -> None:
    """Make a run from a file of predictions."""
    from rclib.lab.analysis import intervals
    from rclib.lab.analysis.mistakes.probes import probe_sets
    from rclib.lab.runs.scoring import score
    from rclib.lab.runs.study import Study

    study = Study(dataset, **_parameters(changes))
    run, notes = score(study, file.expanduser(), name, lambda: probe_sets(study.data))
    for note in notes:
        print(note, file=sys.stderr)
    print(f"Made the run {run.id}, which has {', '.join(run.record['scored'])}.")
    if run.record["scored"].keys() - study.data.scored.keys():
        print("Notebook 06 shows its accuracy on the probes.")
    for split, corpus in study.data.scored.items():
        if run.covers(corpus):
            further = "".join(
                f", {metric} {value:.1f}" for metric, value in run.text_scores(corpus).items()
            )
            print(
                f"{study.data.label_of(split)}: accuracy {intervals.accuracy(run.correct(corpus))}{further}"
            )


@app.command()
def compare(
    dataset: Dataset,
    systems: Annotated[
        list[str], typer.Argument(help="Systems, variants or runs. Differences are from the first.")
    ],
    out: Annotated[Path | None, typer.Option(help="A .tex, .md or .csv file to write.")] = None,
    changes: Changes = None,
) -> None:
    """One table of accuracies with intervals, and of paired differences."""
    from rclib.lab.analysis.comparison import compare
    from rclib.lab.analysis.markup import markdown

    print(markdown(compare(dataset, *systems, out=out, **_parameters(changes))), end="")


@app.command()
def runs(
    dataset: Dataset,
    remove: Annotated[
        str | None, typer.Option(metavar="RUN", help="Delete a run, and what shows it.")
    ] = None,
    changes: Changes = None,
) -> None:
    """List a data set's runs with their settings, scores and sizes, or remove one."""
    from rclib.config.files import load_settings
    from rclib.lab.runs.upkeep import list_runs, remove_run

    settings = load_settings(dataset, **_parameters(changes))
    if remove is not None:
        return print(*remove_run(settings, remove), sep="\n")
    table = list_runs(settings).fillna("")
    widths = {
        name: table[name].str.len().max() for name in table.columns.intersection(["run", "title"])
    }
    left = {name: f"{{:<{width}}}".format for name, width in widths.items()}
    print(
        table.to_string(index=False, formatters=left, justify="left")
        if len(table)
        else "There are no runs."
    )


@app.command()
def build_cloze(
    stories: Annotated[
        list[Path],
        typer.Argument(help="Folders or archives of .story files, or tables of stories."),
    ],
    out: Annotated[Path, typer.Option(help="The folder to write. An unfinished one is resumed.")],
    parser: Annotated[
        str, typer.Option(help="What finds the entities: rules, spacy, stanza or auto.")
    ] = "auto",
    parser_model: Annotated[
        str | None, typer.Option(help="A spaCy model, or a folder of Stanza's.")
    ] = None,
    splits: Annotated[
        Path | None, typer.Option(help="A folder of the official lists of URLs.")
    ] = None,
    skip_bad: Annotated[
        bool, typer.Option("--skip-bad", help="Leave out, and count, bad records.")
    ] = False,
    changes: Changes = None,
) -> None:
    """Turn news stories into cloze questions, and print what was kept and dropped."""
    from rclib.config.settings import Settings
    from rclib.ingest import cloze
    from rclib.ingest.plain_text import require_parser

    options = {"parser": parser, "parser_model": parser_model, "skip_bad": skip_bad}
    settings = Settings().but(**options | _parameters(changes))
    tagger = require_parser(settings, "Rebuilding questions from stories")
    lists = cloze.read_url_lists([splits]) if splits else None
    print(
        json.dumps(
            cloze.build_cloze(stories, out, tagger, skip_bad=settings.skip_bad, splits=lists),
            indent=2,
        )
    )


@app.command()
def sweep(
    grid: Annotated[Path, typer.Argument(help="A YAML grid, such as params/sweeps/demo.yaml.")],
    slurm: Annotated[bool, typer.Option("--slurm", help="Submit a Slurm job array.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List the runs, and start none.")
    ] = False,
    jobs: Annotated[int | None, typer.Option(min=1, help="How many runs at once.")] = None,
    changes: Changes = None,
) -> None:
    """Run a grid of notebooks, here or on a cluster."""
    from rclib.lab.launch.sweeps import sweep
    from rclib.util import machine

    machine.require_supported()
    if not sweep(grid, slurm=slurm, dry_run=dry_run, jobs=jobs, changes=_parameters(changes)):
        raise typer.Exit(1)


def _parameters(changes: list[str] | None) -> dict[str, Any]:
    pairs = (change.split(_PAIR) for change in changes or [])
    parameters = {name: None if value == "None" else value for name, value in pairs}
    if "dataset" in parameters:
        raise RclibError("The data set is an argument of its own, not a -p parameter.")
    return parameters


def _with_pairs_joined(words: list[str]) -> list[str]:
    joined, rest = [], iter(words)
    for word in rest:
        joined.append(word)
        if word == "-p":
            name, value = next(rest, ""), next(rest, None)
            if value is None or value == "-p" or "=" in name:
                raise RclibError(
                    f"-p {name}: give a name, a space and a value, as in `-p epochs 2`."
                )
            joined.append(f"{name}{_PAIR}{value}")
    return joined


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a name that the terminal cannot show
    try:
        app(_with_pairs_joined(sys.argv[1:]), prog_name="rclib")
    except (RclibError, OSError) as error:
        sys.exit(f"rclib: {error}")
