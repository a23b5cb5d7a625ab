"""What a notebook says first: which data it is on, and how to switch."""

from rclib.ingest.datasets import OFFICIAL_SIZES, TITLES, Dataset
from rclib.lab.analysis.plots import say
from rclib.lab.runs.study import Study
from rclib.util.errors import RclibError

PURPOSES = {"train": "to train on", "dev": "to choose on (dev)", "test": "to test on"}
OTHER_DATA = {
    "demo": "generated text, which needs no download",
    "cnn_quick": "real news, which is downloaded once",
    "reference": "the full-size results that rclib ships",
}


def say_which_data(study: Study, needs_text: bool = False) -> None:
    """A notebook that `needs_text` refuses `reference`, and does not suggest it."""
    name = study.settings.name
    choices = []
    for other, about in OTHER_DATA.items():
        if other != name and not (needs_text and other == "reference"):
            choices.append(f'"{other}" ({about})')
    how_to_switch = (
        f"To switch, set dataset in the parameters cell to {_listed(choices, 'or')}, "
        "and run all the cells again."
    )
    if needs_text and study.is_reference:
        raise RclibError(f'This notebook needs text, and "{name}" has none. {how_to_switch}')
    if study.is_reference:
        how_to_switch += " To see a run of your own, choose the data set that you made it on."

    say(f'This notebook is on the data set "{name}".', bold=True)
    say(f"{_what_it_is(study)} {_sizes(study.data)}")
    if study.data.origin == "custom":  # what was left out of a user's own files
        for note in study.data.notes:
            say(note)
    say(how_to_switch)


def _what_it_is(study: Study) -> str:
    data = study.data
    corpus = TITLES.get(data.family or "", "")
    if study.is_reference:
        return (
            "It holds the answers of the full-size runs that rclib ships, on rebuilt CNN "
            "questions. It has no news text, and none of the models that you train."
        )
    if data.origin == "demo":
        return "A program wrote its text, so its figures only show how things work."
    if data.origin == "rebuilt":
        stories = f"{corpus} stories" if corpus else "stories"
        return f"Its questions are not the official ones: rclib rebuilt them from {stories}."
    if data.origin == "official":
        return f"It is the official {corpus} corpus."
    if data.origin == "partial":
        whole = OFFICIAL_SIZES[str(data.family)]["train"]
        return (
            f"It is only a part of the official {corpus} corpus, which has {whole:,} training "
            "questions, so its figures do not reproduce the paper's."
        )
    return "Its questions are not known to be the paper's, so the figures may not be comparable."


def _sizes(data: Dataset) -> str:
    counts = []
    for split, purpose in PURPOSES.items():
        if split in data.splits:
            counts.append(f"{len(data.splits[split]):,} questions {purpose}")
    sentences = [f"It has {_listed(counts, 'and')}."] if counts else []
    if "wide" in data.splits:
        size = len(data.splits["wide"])
        sentences.append(f"The split wide is a second, larger test set of {size:,} questions.")
    if "eval" in data.splits:
        size = len(data.splits["eval"])
        sentences.append(f"The split eval has {size:,} {data.eval_kind}, which are only scored.")
    return " ".join(sentences)


def _listed(items: list[str], conjunction: str) -> str:
    if len(items) == 1:
        return items[0]
    return f"{', '.join(items[:-1])} {conjunction} {items[-1]}"
