"""What a notebook says first: which data it is on, and how to switch."""

from rclib.ingest.datasets import TITLES, Dataset
from rclib.lab.analysis.plots import say
from rclib.lab.runs.study import Study

PURPOSES = {"train": "to train on", "dev": "to choose on (dev)", "test": "to test on"}
OTHER_DATA = {
    "demo": "generated text, which needs no download",
    "cnn_quick": "real news, which is downloaded once",
    "reference": "the full-size results that rclib ships",
}


def say_which_data(study: Study) -> None:
    name = study.settings.name
    say(f'This notebook is on the data set "{name}".', bold=True)
    say(f"{_what_it_is(study)} {_sizes(study.data)}")
    if study.data.origin == "custom":  # what was left out of a user's own files
        for note in study.data.notes:
            say(note)
    say(_how_to_switch(study))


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
        return f"It is a part of the official {corpus} corpus, so its figures are not the paper's."
    return "Its questions are your own, so its figures cannot be compared with the paper's."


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


def _how_to_switch(study: Study) -> str:
    choices = []
    for name, about in OTHER_DATA.items():
        if name != study.settings.name:
            choices.append(f'"{name}" ({about})')
    advice = (
        f"To switch, set dataset in the parameters cell to {_listed(choices, 'or')}, "
        "and run all the cells again."
    )
    if study.is_reference:
        return f"{advice} To see a run of your own, choose the data set that you made it on."
    return advice


def _listed(items: list[str], conjunction: str) -> str:
    if len(items) == 1:
        return items[0]
    return f"{', '.join(items[:-1])} {conjunction} {items[-1]}"
