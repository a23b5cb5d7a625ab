"""The `rclib` command. Each command imports what it needs, so that `rclib --help` is instant."""

import io
import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from rclib.util.errors import RclibError
from rclib.util.outputs import check_output

app = typer.Typer(
    help="Reproduce Chen, Bolton and Manning (2016) on CNN and Daily Mail reading comprehension.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Dataset = Annotated[str, Argument(help="The name of a file in params/, or a YAML file's path.")]
Questions = Annotated[Path, Argument(help="A file, a folder or an archive of questions.")]
Force = Annotated[bool, Option("--force", help="Replace what --out names, if it exists.")]
Changes = Annotated[
    list[str] | None, Option("-p", metavar="NAME VALUE", help="Change a parameter. May repeat.")
]
PAIR = "\0"  # joins the two words after -p: no option of typer's both repeats and takes two values


@app.command()
def run(
    dataset: Dataset,
    notebooks: Annotated[list[str] | None, Argument(help="Default: the report's.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Say what it would do.")] = False,
    changes: Changes = None,
) -> None:
    """Run notebooks by their numbers, then write the report."""
    from rclib.lab.launch.chapters import run_chapters
    from rclib.lab.runs.study import Study

    run_chapters(Study(dataset, **_parameters(changes)), notebooks or [], dry_run)
    if not dry_run:
        report(dataset, changes=changes)


@app.command()
def report(
    dataset: Dataset,
    out: Annotated[Path | None, Option(help="A new folder to publish.")] = None,
    changes: Changes = None,
) -> None:
    """Write the report of what has been run. `-p show_text false` leaves out the news text."""
    from rclib.config.files import load_settings
    from rclib.lab.report import write_report

    print(write_report(load_settings(dataset, **_parameters(changes)), out))


@app.command()
def init(folder: Annotated[Path, Argument(help="Where to put notebooks/ and params/.")]) -> None:
    """Copy the notebooks and data sets out, to edit them. No file is overwritten."""
    from rclib.lab.launch.starter import copy_out

    copied, kept = copy_out(folder.expanduser())
    for file in kept:
        print(f"Kept {file}, which differs from rclib's.")
    files = "1 file" if len(copied) == 1 else f"{len(copied)} files"
    print(f"Copied {files} to {folder}. rclib uses them when it is run there.")


@app.command()
def check(
    path: Questions,
    answers: Annotated[bool, Option(help="Whether the questions should have answers.")] = True,
    only: Annotated[str | None, Option(help="For the Children's Book Test: NE or CN.")] = None,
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
    system: Annotated[str, Argument(help="A run's folder, a system's name, or FILE.py:NAME.")],
    path: Questions,
    out: Annotated[Path, Option(help="The CSV file to write.")],
    dataset: Annotated[str, Option(help="The data set whose run answers.")] = "demo",
    force: Force = False,
    changes: Changes = None,
) -> None:
    """Answer questions, and write id, prediction and probability as CSV."""
    from rclib import load_settings, predict
    from rclib.ingest.formats.spreadsheets import write_csv
    from rclib.lab.runs.spec import split_changes
    from rclib.util import user_code

    out = out.expanduser()
    parameters = _parameters(changes)
    settings = load_settings(dataset, **split_changes(parameters)[0])
    system_file = user_code.file_of(system) if user_code.is_name(system) else Path(system)
    check_output(out, force, [path.expanduser(), system_file, *settings.input_files])
    table = predict(system, path, dataset, **parameters)
    write_csv(out, table)
    print(f"Wrote {len(table):,} predictions to {out}")


@app.command()
def answer(
    article: Annotated[Path, Argument(help="A text file.")],
    questions: Annotated[list[str] | None, Argument(help='"___ won", or "Who won?".')] = None,
    file: Annotated[Path | None, Option("--questions", help="A file with one a line.")] = None,
    dataset: Annotated[str | None, Option(help="Answer with this data set's best run.")] = None,
    system: Annotated[str | None, Option(help="A system's name, or a run's folder.")] = None,
    top: Annotated[int, Option(min=1, help="How many names to show.")] = 5,
    changes: Changes = None,
) -> None:
    """Answer questions about an article, with the language model unless another system is named."""
    from rclib import answer
    from rclib.lab.asking.answer import as_text

    parameters = _parameters(changes)
    for name in parameters.keys() & {"article", "question", "system"}:
        raise RclibError(f"`{name}` is an argument or option of this command, not a -p parameter.")
    if file and questions:
        raise RclibError("Give questions, or --questions FILE, but not both.")
    answers = answer(article, file or questions or [], dataset, system, **parameters)
    print(as_text(answers, top))
    if any(found.refusal for found in answers):
        raise typer.Exit(1)


@app.command()
def export(
    dataset: Dataset,
    out: Annotated[Path, Option(help="The folder for train.jsonl, dev.jsonl and the rest.")],
    probes: Annotated[bool, Option("--probes", help="Write chapter 6's probes instead.")] = False,
    lm_eval: Annotated[bool, Option("--lm-eval", help="Write a task for lm_eval.")] = False,
    force: Force = False,
    changes: Changes = None,
) -> None:
    """Write a data set's questions as JSON Lines, for a model in any framework."""
    from rclib.lab.exporting import export_questions
    from rclib.lab.runs.study import Study

    study = Study(dataset, **_parameters(changes))
    for line in export_questions(study, out.expanduser(), probes, lm_eval, force):
        print(line)


@app.command()
def score(
    file: Annotated[Path, Argument(help="A table with the columns id and prediction.")],
    dataset: Annotated[str, Option(help="The data set whose questions it answers.")],
    name: Annotated[str, Option(help="What the tables are to call it.")],
    changes: Changes = None,
) -> None:
    """Make a run from a file of predictions."""
    from rclib.lab.analysis import tables
    from rclib.lab.analysis.mistakes.probes import probe_sets
    from rclib.lab.analysis.rows import row_of
    from rclib.lab.runs.scoring import score
    from rclib.lab.runs.study import Study

    study = Study(dataset, **_parameters(changes))
    data = study.data
    run, notes = score(study, file.expanduser(), name, lambda: probe_sets(study.data_with_text))
    for note in notes:
        print(note, file=sys.stderr)
    print(f"Made the run {run.id}, which has {', '.join(run.record.scored)}.")
    if run.record.scored.keys() - data.reported.keys():
        print("Notebook 06 shows its accuracy on the probes.")
    for line in tables.long_table([row_of(run)], data).itertuples():
        accuracy, *further = tables.cells(line, data).values()
        figures = [f"accuracy {accuracy}", *map("{} {}".format, ("exact_match", "f1"), further)]
        print(f"{data.label_of(line.split)}: {', '.join(figures)}")


@app.command()
def compare(
    dataset: Dataset,
    systems: Annotated[list[str], Argument(help="Systems, variants, or runs' ids or folders.")],
    out: Annotated[Path | None, Option(help="A .tex, .md or .csv file to write.")] = None,
    force: Force = False,
    changes: Changes = None,
) -> None:
    """One table of accuracies with intervals, and of paired differences from the first system."""
    from rclib.lab.analysis.comparison import compare
    from rclib.lab.analysis.markup import markdown

    table = compare(dataset, *systems, out=out, force=force, **_parameters(changes))
    print(markdown(table), end="")


@app.command()
def runs(
    dataset: Dataset,
    remove: Annotated[str | None, Option(metavar="RUN", help="Delete a run.")] = None,
    changes: Changes = None,
) -> None:
    """List a data set's runs with their settings, scores and sizes, or remove one."""
    from rclib.config.files import load_settings
    from rclib.lab.runs.upkeep import list_runs, remove_run

    settings = load_settings(dataset, **_parameters(changes))
    if remove is not None:
        print("\n".join(remove_run(settings, remove)))
        return
    table = list_runs(settings).fillna("")
    if table.empty:
        print("There are no runs.")
        return
    for column in ("run", "title"):  # pandas would set them to the right
        table[column] = table[column].str.ljust(table[column].str.len().max())
    print(table.to_string(index=False, justify="left"))


@app.command()
def build_cloze(
    stories: Annotated[list[Path], Argument(help="Folders, archives or tables of stories.")],
    out: Annotated[Path, Option(help="The folder to write. An unfinished one is resumed.")],
    parser: Annotated[str, Option(help="What finds names: rules, spacy, stanza or auto.")] = "auto",
    parser_model: Annotated[str | None, Option(help="spaCy's model, or Stanza's folder.")] = None,
    splits: Annotated[Path | None, Option(help="A folder of the official lists of URLs.")] = None,
    skip_bad: Annotated[bool, Option("--skip-bad", help="Leave out bad records.")] = False,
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
    counts = cloze.build_cloze(stories, out, tagger, skip_bad=settings.skip_bad, splits=lists)
    print(json.dumps(counts, indent=2))


@app.command()
def sweep(
    grid: Annotated[Path, Argument(help="A YAML grid, such as params/sweeps/demo.yaml.")],
    slurm: Annotated[bool, Option("--slurm", help="Submit a Slurm job array.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="List the runs, and start none.")] = False,
    jobs: Annotated[int | None, Option(min=1, help="How many runs at once.")] = None,
    changes: Changes = None,
) -> None:
    """Run a grid of notebooks, here or on a cluster."""
    from rclib.lab.launch.sweeps import sweep
    from rclib.util import machine

    machine.require_supported()
    if not sweep(grid, slurm=slurm, dry_run=dry_run, jobs=jobs, changes=_parameters(changes)):
        raise typer.Exit(1)


def _parameters(changes: list[str] | None) -> dict[str, Any]:
    parameters = {}
    for change in changes or []:
        name, value = change.split(PAIR)
        if name in ("dataset", "force", "out"):
            raise RclibError(
                f"`{name}` is an argument or an option of its own, not a -p parameter."
            )
        parameters[name] = value
    return parameters


def _with_pairs_joined(words: list[str]) -> list[str]:
    joined = []
    rest = iter(words)
    for word in rest:
        joined.append(word)
        if word == "-p":
            name = next(rest, "")
            value = next(rest, None)
            if value is None or value == "-p" or "=" in name:
                raise RclibError(f"-p {name}: give a name, a space and a value: `-p epochs 2`.")
            joined.append(f"{name}{PAIR}{value}")
    return joined


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a name that the terminal cannot show
    try:
        app(_with_pairs_joined(sys.argv[1:]), prog_name="rclib")
    except (RclibError, OSError) as error:
        sys.exit(f"rclib: {error}")
