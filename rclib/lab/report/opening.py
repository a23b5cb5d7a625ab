"""How the report opens: its title, its abstract, a picture of the scores and an example."""

from collections.abc import Sequence

from rclib.data.questions import Question
from rclib.ingest.demo import demo_questions
from rclib.lab.analysis.verdicts import NOT_YET_RUN, UNTESTABLE, exactly
from rclib.lab.report.charts import EXTENSION, OURS, PUBLISHED, DotPlot, DotRow, Mark
from rclib.lab.report.results import Column, ResultRow, Results
from rclib.lab.report.verdicts import NOT_JUDGED, Verdicts
from rclib.lab.runs.run import PRETRAINED
from rclib.lab.systems.table import is_ours

FAMILY_TITLES = {
    "cbt_ne": "The Children's Book Test: named entities",
    "cbt_cn": "The Children's Book Test: common nouns",
    "record": "Reading comprehension on ReCoRD",
}
COUNTS = ("none", "one", "two", "three", "four", "five", "all six")
MOST_ROWS = 18  # so that the picture fits the first screen
EXAMPLE_SEED = 1  # not the demo's, so the example is in nobody's data


def title(results: Results) -> str:
    if results.is_news:
        return "The CNN/Daily Mail reading comprehension task"
    return FAMILY_TITLES.get(results.family or "", f"Reading comprehension on {results.name}")


def abstract(results: Results, verdicts: Verdicts, only_scores: bool) -> list[str]:
    """Five sentences: the paper, our data, its two systems, the verdicts and the best score."""
    return [
        _the_paper(results),
        _the_data(results, only_scores),
        _the_two_systems(results),
        _the_verdicts(verdicts),
        _the_best(results),
    ]


def _the_paper(results: Results) -> str:
    task = "the task" if results.is_news else "a task of filling gaps in news summaries"
    return (
        f"Chen, Bolton and Manning (2016) argued that {task} is easier than it had seemed, as a "
        "classifier with eight features and a simple neural reader both do well at it."
    )


def _the_data(results: Results, only_scores: bool) -> str:
    corpus = results.corpus_title
    if results.origin == "demo":
        data = "text that a program wrote, so the scores reproduce nothing"
    elif results.origin == "rebuilt":
        data = f"questions that we rebuilt from {corpus or 'other'} stories"
    elif results.origin == "official" and corpus:
        data = f"the official {corpus} questions"
    elif results.origin == "partial" and corpus:
        data = f"a part of the official {corpus} questions"
    else:
        data = results.label

    if only_scores:
        return f"We train nothing here, and only score systems on {data}."
    sentence = f"We apply their methods to {data}"
    for column in results.columns:
        if column.split == "eval":
            kind = "other" if column.name == "eval" else column.name
            return f"{sentence}, and also score {column.n:,} {kind} questions."
    return f"{sentence}."


def _the_two_systems(results: Results) -> str:
    column = results.main_column
    if column is None:
        return "No system has been scored yet."
    rows = []
    for system in ("classifier", "stanford_reader"):
        scored = [row for row in results.rows if row.system == system and column in row.scores]
        scored.sort(
            key=lambda row: (row.has_original_ids, row.is_shipped, not row.has_papers_recipe)
        )
        rows += scored[:1]
    if not rows:
        return f"Neither of their two systems has a score on {column.name} yet."

    ours = [f"{_in_prose(row)} scores {score_in_prose(row, column)}" for row in rows]
    sentence = f"On {column.name}, {listed(ours)}"
    theirs = [results.published(row, _published_split(column)) for row in rows]
    if all(theirs) and results.origin != "demo":
        figures = listed([f"{score}%" for score in theirs])
        sentence += f", against the published {figures} on {_official(results, column)}"
    return f"{sentence}."


def _in_prose(row: ResultRow) -> str:
    name = row.title.replace("Classifier", "classifier")
    name = name.replace(", the paper's recipe", " with the paper's recipe")
    if row.has_our_recipe:
        return f"the {name}, with a training recipe of our own,"
    return f"the {name}"


def score_in_prose(row: ResultRow, column: Column) -> str:
    """A score, with whatever must stand beside it."""
    remarks = [text.removesuffix(".") for text in _cautions(row, column)]
    if row.is_shipped:
        remarks.append(f"from rclib's shipped predictions, on {row.scores[column].n:,} questions")
    if row.is_pretrained:
        remarks.append(PRETRAINED.lower().removesuffix("."))
    score = f"{row.accuracy(column):.1f}%"
    return f"{score} ({'; '.join(remarks)})" if remarks else score


def _cautions(row: ResultRow, column: Column) -> list[str]:
    if row.covers(column) or row.is_shipped:
        return row.cautions
    return [f"n = {row.scores[column].n:,}", *row.cautions]


def _the_verdicts(verdicts: Verdicts) -> str:
    if verdicts.why_none:
        return f"The paper's conclusions cannot be tested here, as {verdicts.why_none}."
    tally = verdicts.tally(verdicts.conclusions)
    if list(tally) == [NOT_JUDGED]:
        return "The paper's six conclusions have not been judged on these results yet."
    counts = listed([_count_in_prose(verdict, count) for verdict, count in tally.items()])
    sentence = f"Of the paper's six conclusions, which only its own recipe can test, {counts}"

    main_claims = {each.number: each.main for each in verdicts.conclusions if each.main}
    if any(claim.is_shipped for claim in main_claims.values()):
        sentence += ", with rclib's shipped predictions standing in for missing runs"
    labelled = [f"({number})" for number, claim in main_claims.items() if claim.labels]
    if labelled:
        kinds = sorted({claim.labels for claim in main_claims.values() if claim.labels})
        sentence += f"; we judge {listed(labelled)} on {listed(kinds)} categories"
    return f"{sentence}."


def _count_in_prose(verdict: str, count: int) -> str:
    """Such as `two are supported`."""
    if verdict == UNTESTABLE:
        return f"{COUNTS[count]} {verdict}"
    if verdict == NOT_YET_RUN:
        verb = "awaits" if count == 1 else "await"
        return f"{COUNTS[count]} {verb} runs that have not been made"
    verb = "is" if count == 1 else "are"
    return f"{COUNTS[count]} {verb} {verdict}"


def _the_best(results: Results) -> str:
    column = results.main_column
    if column is None:
        return "The appendices hold the notebooks that have been run."
    best, *others = results.ranked(column)
    if not others:
        return (
            f"Only “{best.title}” has been run here on all of {column.name}, "
            f"and it scores {score_in_prose(best, column)}."
        )
    scope = "The highest score"
    if any(column in row.scores and not row.covers(column) for row in results.rows):
        scope = "Of the systems that were run here on every question, the highest score"
    leaders = [f"“{row.title}”" for row in (best, *others) if results.is_highest(row, column)]
    sentence = f"{scope} on {column.name} is that of {listed(leaders)}, "
    sentence += score_in_prose(best, column)
    from_scratch = [row for row in others if is_ours(row.system) and not row.is_pretrained]
    if best.is_pretrained and from_scratch:
        score = score_in_prose(from_scratch[0], column)
        sentence += f"; with no language model, rclib's systems reach {score}"
    return f"{sentence}."


def listed(items: Sequence[str]) -> str:
    """Such as `a, b and c`."""
    if len(items) == 1:
        return items[0]
    return f"{', '.join(items[:-1])} and {items[-1]}"


def overview(results: Results) -> DotPlot | None:
    """Our scores beside the published ones. If no system has both, ours alone."""
    column = results.main_column
    if column is None:
        return None
    split = _published_split(column)
    scored = [row for row in results.rows if column in row.scores]
    rows = scored
    if any(results.published(row, split) for row in scored):
        rows = [row for row in scored if _is_in_overview(row, results.published(row, split))]
        rows = rows or scored
    rows.sort(key=lambda row: (not row.has_papers_recipe, -row.accuracy(column)))
    plot = score_plot(results, rows[:MOST_ROWS], column)
    if len(plot.rows) < len(results.rows):
        plot.caption += f" The table of results has all {len(results.rows)} systems."
    return plot


def _is_in_overview(row: ResultRow, published: float | None) -> bool:
    """The paper's two systems and the user's own are shown even with no published score."""
    if row.has_original_ids:
        return False
    return bool(published) or row.is_papers_system or row.is_users


def score_plot(results: Results, rows: Sequence[ResultRow], column: Column) -> DotPlot:
    dots = []
    for row in rows:
        marks = [Mark(EXTENSION if row.is_extension else OURS, row.scores[column].estimate)]
        if theirs := results.published(row, _published_split(column)):
            marks.append(Mark(PUBLISHED, exactly(theirs)))
        label = row.title
        if row.is_combination and label.endswith("ensemble"):
            label += f" of {len(row.ids[0].split('+'))}"
        if row.is_pretrained:
            label += "\N{NO-BREAK SPACE}†"
        dots.append(DotRow(label, marks, "; ".join(_cautions(row, column))))

    legend = {
        OURS: "Ours",
        EXTENSION: "Ours, with our own recipe or system",
        PUBLISHED: f"Published, on {_official(results, column)}",
    }
    where = column.name if results.origin == "rebuilt" else f"{results.label}, {column.name}"
    caption = f"Accuracy in % on {where} ({column.n:,} questions), with 95% intervals."
    has_published = any(len(row.marks) > 1 for row in dots)
    if has_published and results.origin == "demo":
        caption += " The published scores are on real news, so the two cannot be compared."
    elif has_published and results.origin != "official":
        caption += " The published scores are on other questions."
    if any(row.is_shipped for row in rows):
        caption += " Shipped rows were not run here, and are on rclib's own rebuilt questions."
    if any(row.is_pretrained for row in rows):
        caption += f" † {PRETRAINED}"
    return DotPlot(caption, dots, legend)


def _published_split(column: Column) -> str:
    return "dev" if column.split == "dev" else "test"


def _official(results: Results, column: Column) -> str:
    return f"official {results.corpus_title} {_published_split(column)}"


def example() -> Question:
    """A short generated question, which one sentence of its passage answers in other words."""
    questions = demo_questions(passages=10, seed=EXAMPLE_SEED)
    paraphrases = [question for question in questions if question.category == "paraphrasing"]
    return min(paraphrases, key=lambda question: len(question.passage))
