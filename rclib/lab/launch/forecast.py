"""What `rclib run` will download and train, and about how long that takes, said before any of it starts."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from rclib import machine
from rclib.errors import RclibError
from rclib.ingest.datasets import OFFICIAL_SIZES, few_stories, is_prepared, to_download
from rclib.lab.runs.naming import Plan
from rclib.lab.runs.provenance import gpus
from rclib.lab.runs.study import Study
from rclib.lab.systems.table import FROM_SCRATCH, PAPER, VARIANTS, own_variant

# Seconds of one core of a 2 GHz Xeon, roughly. A recent desktop's core takes half as long.
REBUILDING = 0.004  # a question, from stories to a stored corpus
PARSING = 0.02  # a question, for the classifier
FRAMES = 0.03  # a scored question, all of whose passage is parsed
LANGUAGE_MODEL = 2.5  # a question
READER_RATE = 3.5e10  # multiplications and additions a second
TOKENS = 770
QUESTIONS_A_PASSAGE = 4
COUNTED = 5000  # stories that can be counted in a few seconds
LONG = 10 * 60  # seconds from which a forecast is worth saying unasked


@dataclass(frozen=True)
class Forecast:
    downloads: list[str]
    work: dict[str, float]  # seconds
    may_be_shipped: bool = False  # which cannot be told until the questions are built

    @property
    def is_long(self) -> bool:
        return bool(self.downloads) or sum(self.work.values()) >= LONG

    def __str__(self) -> str:
        lines = [f"To download: {', '.join(self.downloads) or 'nothing'}."]
        lines += [f"To do: {task}, {_duration(seconds)}." for task, seconds in self.work.items()]
        cores = f"{machine.cores()} CPU core{'s' * (machine.cores() > 1)}"
        total = f"In all {_duration(sum(self.work.values()))} on {cores}, as a rough estimate, and then the chapters."
        total += " Readers train far quicker on this machine's GPU." * bool(gpus())
        total += " A shipped run is reused if it had the very same questions and word vectors." * self.may_be_shipped
        return "\n".join(
            [*lines, f"{total} A stopped run goes on where it was." if self.work else "To train: nothing."]
        )


def forecast(study: Study, chapters: Collection[str]) -> Forecast:
    """It opens the data only if that needs no download and no rebuilding."""
    settings, work = study.settings, {}
    ready = is_prepared(settings)
    if ready:
        sizes, tokens = {name: len(corpus) for name, corpus in study.data.splits.items()}, study.data.splits
        length = float(next(iter(tokens.values())).passage_lengths.mean())
    else:
        sizes, length = OFFICIAL_SIZES.get(settings.source.removesuffix("_stories"), OFFICIAL_SIZES["cnn"]), TOKENS
        task = "rebuild questions from the stories" if settings.source.endswith("stories") else "prepare the questions"
        basis = "taken to be as many as the official ones"
        if stories := few_stories(settings, COUNTED):
            share = stories * QUESTIONS_A_PASSAGE / sum(sizes.values())
            sizes, basis = {name: round(size * share) for name, size in sizes.items()}, f"there are {stories:,}"
        work[f"{task} ({basis})"] = REBUILDING * sum(sizes.values())
    plans = {task: plan for task, plan in _plans(study, chapters) if "train" in sizes or not plan.entry.learns}
    plans = {task: plan for task, plan in plans.items() if not (ready and _is_done(study, plan))}
    for task, plan in plans.items():
        work[task] = _seconds(plan, sizes, length)
    wants_vectors = any("embeddings" in plan.entry.uses for plan in plans.values())
    files = to_download(settings if wants_vectors else settings.but(embeddings="random"))
    downloads = [name + (f" ({size / 1e6:,.0f} MB)" if size and size > 1e6 else "") for name, size in files]
    if any(plan.system == "masked_lm" for plan in plans.values()):
        downloads.append(f"the language model {settings.language_model}, unless it is on this machine")
    work = {task: seconds / machine.cores() ** 0.8 for task, seconds in work.items()}
    return Forecast(downloads, work, not ready and any(study.store.shipped()))


def _plans(study: Study, chapters: Collection[str]) -> Iterator[tuple[str, Plan]]:
    settings = study.settings
    wanted: list[tuple[str, str | None]] = []
    if "02" in chapters:
        wanted += [("frame_rules", None), ("classifier", own_variant("classifier", settings.variant))]
    if "03" in chapters:
        wanted += [(settings.system, own_variant(settings.system, settings.variant))]
    if settings.train_missing and {"04", "05"} & set(chapters):
        wanted += [(system, None) for system in PAPER if PAPER[system].learns]
        wanted += [(system, variant) for variant, (system, _) in VARIANTS.items() if "05" in chapters]
    if "07" in chapters and (settings.train_beyond or settings.train_missing):
        later = [*FROM_SCRATCH, *["masked_lm"] * (settings.language_model != "none")]
        wanted += [(system, None) for system in later]
    for system, variant in wanted:
        plan = study.plan(system, variant)
        epochs = f" for {plan.settings.epochs} epoch{'s' * (plan.settings.epochs > 1)}" * plan.entry.neural
        if not (settings.trained_on and plan.entry.learns):
            yield f"{'train' if plan.entry.learns else 'run'} {plan.key}{f' ({variant})' * bool(variant)}{epochs}", plan


def _is_done(study: Study, plan: Plan) -> bool:
    try:
        with machine.staying_offline():
            return study.is_stored(plan)
    except RclibError:  # its vectors, parser or model are still to come
        return False


def _seconds(plan: Plan, sizes: dict[str, int], tokens: float) -> float:
    own, scale = plan.settings, tokens / TOKENS
    train, scored = sizes.get("train", 0) * own.train_fraction, sum(sizes.values()) - sizes.get("train", 0)
    if plan.system == "masked_lm":
        return LANGUAGE_MODEL * (min(train, own.lm_questions) + scored)
    if not plan.entry.neural:
        return scale * (FRAMES * scored if plan.system == "frame_rules" else PARSING * (train + scored))
    questions = min(train * own.epochs, (own.max_updates or float("inf")) * own.batch_size)
    layers = own.hops if plan.system == "gated_attention" else 1
    shares = own.group_by_passage and plan.system not in ("deep_lstm", "impatient_reader", "gated_attention")
    a_token = 36 * layers * own.hidden_size * (own.embedding_dim + own.hidden_size)  # both directions, there and back
    return questions * tokens * a_token / (QUESTIONS_A_PASSAGE if shares else 1) / READER_RATE


def _duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("hours", 3_600), ("minutes", 60)):
        if seconds >= 1.5 * size:
            return f"about {seconds / size:.0f} {unit}"
    return "a minute or less"
