"""From a spec to its run: open a stored one, carry on a stopped one, or start afresh.

rclib's own systems are reused while their source is the same. A user's code is run whenever it is
asked for, unless `reuse` says that a stored run is still good.
"""

import os
import random
import shutil
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rclib.config.settings import DATA, in_words
from rclib.data import articles
from rclib.data.corpus import Corpus
from rclib.lab.runs import calling, source
from rclib.lab.runs.finding import runs_of
from rclib.lab.runs.inputs import Inputs, inputs_of
from rclib.lab.runs.predictions import Predictions
from rclib.lab.runs.record import Record
from rclib.lab.runs.run import TOLERANCE, Run, replay_sample
from rclib.lab.runs.source import Source
from rclib.lab.runs.spec import Spec, as_json
from rclib.lab.runs.store import Started
from rclib.lab.runs.transfer import UNCHECKED
from rclib.lab.runs.upgrade import earlier_journal
from rclib.lab.systems.table import NO_PARSE
from rclib.util import machine, user_code
from rclib.util.errors import RclibError
from rclib.util.storage import digest, is_writable, locked, remove, stored

if TYPE_CHECKING:
    from rclib.lab.runs.study import Study

CHECKPOINT = "checkpoint.pt"
IN_SWEEP = "RCLIB_IN_SWEEP"  # set in the environment of a sweep's notebooks
REUSE = "`-p reuse true` (reuse=True in Python)"
RANDOM_SCORES = (
    "Its scores are random: they differ each time that it answers the same questions. "
    "The usual cause is dropout that is left on in eval mode."
)


def open_or_fit(study: "Study", spec: Spec) -> Run:
    store = study.claim_store()
    inputs = inputs_of(spec)
    record = _new_record(study, spec, inputs)
    key = f"{record.name}-{digest(spec.choices, inputs.hashes, study.data_hash)}"
    with locked(store.folder / key):
        finished = runs_of(study, spec)
        if spec.entry.kind == "function":  # it has no weights to answer a new split with
            finished = [run for run in finished if all(map(run.stored, study.data.scored.values()))]
        stopped = store.stopped(key)
        run = next((each for each in finished if _may_reuse(spec, each.record.source)), None)
        started = next((each for each in stopped if _may_carry_on(spec, each.source)), None)
        if run and (started is None or started.time < run.record.finished):
            if spec.code or run.is_outdated:
                _tell(f"Reusing the run {run.id}, as `reuse` is set.")
            if is_writable(run.folder):
                remove(run.folder / "started.json")  # left by a kill just as the run finished
            return with_every_split(study, run)

        source.refuse_stale_imports()
        if started:
            _tell(f"Carrying on the stopped run {started.folder.name}.")
        else:
            if stopped:
                _tell(f"Starting afresh. {REUSE} would carry on {stopped[0].folder.name}.")
            elif finished:
                _tell(f"Running afresh. {REUSE} would open the earlier run {finished[0].id}.")
            started = store.start(key, _source_of(spec))
        return _finish(study, spec, record, started)


def _may_reuse(spec: Spec, recorded: Source) -> bool:
    return spec.settings.reuse or (not spec.code and source.is_unchanged(recorded, []))


def _may_carry_on(spec: Spec, recorded: Source) -> bool:
    """A sweep, and a job that Slurm has requeued, also carry on the user's unedited code."""
    is_repeated = IN_SWEEP in os.environ or os.environ.get("SLURM_RESTART_COUNT", "0") != "0"
    if is_repeated and "reuse" not in spec.settings.changes:
        return source.is_unchanged(recorded, spec.code)
    return _may_reuse(spec, recorded)


def _source_of(spec: Spec) -> Source:
    return source.source_of(spec.code, with_rclib=spec.entry.kind != "function")


def _new_record(study: "Study", spec: Spec, inputs: Inputs) -> Record:
    settings = spec.settings
    lacks_parser = inputs.chosen.get("parser") == "none"
    is_plain = (str, int, float, list, tuple, dict, type(None))
    return Record(
        id="",
        kind=spec.entry.kind,
        system=spec.system,
        name=spec.name + NO_PARSE if lacks_parser else spec.name,
        title=f"{spec.plain_title} (no parse features)" if lacks_parser else spec.plain_title,
        settings=spec.hyperparameters | inputs.chosen,
        arguments=spec.arguments,
        inputs=inputs.hashes,
        defaults=as_json(spec.entry.defaults),
        takes=as_json(spec.takes),
        has_objects=not all(isinstance(each, is_plain) for each in settings.arguments.values()),
        data_changes={k: in_words(v) for k, v in settings.changes.items() if k in DATA},
        differences=spec.differences,
        ablation=spec.is_ablation,
        variant=spec.variant if spec.is_ablation else None,
        pretrained=spec.entry.pretrained or (settings.pretrained and bool(spec.code)),
        **study.about_data(),
    )


def _finish(study: "Study", spec: Spec, record: Record, started: Started) -> Run:
    """Do the work of a run that has been started."""
    folder = started.folder
    try:
        if spec.entry.kind == "function":
            _call(study, spec, record, started)
        else:
            _fit(study, spec, record, folder)
    except BaseException as error:
        if not _has_work_in(folder):
            remove(folder)
        elif spec.code and isinstance(error, RclibError):
            hint = f"The run {folder.name} is saved as far as it got. {REUSE} carries it on."
            raise RclibError(f"{error}\n{hint}") from error
        raise
    record.id = folder.name
    record.source = _source_of(spec) | started.source  # it may have imported more files since
    return study.store.finish(record).with_code_of(spec)


def _has_work_in(folder: Path) -> bool:
    files = [file for file in folder.glob("[!.]*") if file.stat().st_size]
    return any(file.name not in ("started.json", "history.csv") for file in files)


def _call(study: "Study", spec: Spec, record: Record, started: Started) -> None:
    """Put the questions to a user's function."""
    splits = study.data_with_text.reported
    # The journal has the replies in order, so it holds only for these very questions.
    asked = digest([corpus.fingerprint for corpus in splits.values()])
    journal = started.folder / f"answers-{asked}.jsonl"
    if spec.settings.reuse and not journal.exists():
        fingerprints = [corpus.fingerprint for corpus in study.data.scored.values()]
        about = (spec.name, spec.system, spec.choices, started.source, fingerprints)
        if (earlier := earlier_journal(study.store.folder, *about)).exists():
            earlier.rename(journal)

    included = {name: study.sample(corpus, spec.settings.sample) for name, corpus in splits.items()}
    function: Any = spec.entry.make(spec.settings)
    with user_code.reporting_errors():
        answers, record.notes = calling.call(function, splits, included, journal)
    for split, predictions in answers.items():
        predictions.write(started.folder, split)
    remove(journal)


def _fit(study: "Study", spec: Spec, record: Record, folder: Path) -> None:
    """Fit, save and score a system, and fill in its record."""
    settings = spec.settings
    dev = next(iter(study.data.scored.values()))  # data that is only for testing has no dev
    train = _training_questions(study, spec.entry.learns, settings.train_fraction)
    _continue_shorter_run(study, spec, folder)
    if spec.code:  # it may draw from the global generators
        random.seed(settings.seed)
        np.random.seed(settings.seed)

    with user_code.reporting_errors(spec.system):
        system: Any = spec.entry.make(settings)
        if spec.entry.neural:
            system.title = spec.title
        began = time.monotonic()
        record.history = system.fit(train, dev, folder) or []
        seconds = time.monotonic() - began
        system.save(folder)
        if spec.entry.learns:
            _save_articles(study, train, record, folder)
        _save_replay(spec, system, dev, record, folder)
        for split in study.data.reported:
            _write_predictions(study, record, system, split, folder)

    record.seconds = max([seconds, *(point.get("seconds", 0) for point in record.history)])
    record.train_questions = getattr(system, "questions_used", len(train))
    record.device = str(getattr(system, "device", "cpu"))
    record.path = str(getattr(system, "path", "CPU"))
    if spec.system == "masked_lm":
        record.lm_revision = system.recorded["lm_revision"]
    if not spec.entry.neural:  # a reader's is kept, for a run of more epochs to continue from
        remove(folder / CHECKPOINT)


def _training_questions(study: "Study", learns: bool, fraction: float) -> Corpus:
    if learns:
        return study.data.train.sample(fraction, seed=0)
    return next(iter(study.data.scored.values())).take([])


def _continue_shorter_run(study: "Study", spec: Spec, folder: Path) -> None:
    """Start from the checkpoint of a run that is this one's first epochs, if there is one."""
    settings = spec.settings
    depends_on_length = settings.max_updates or settings.cooldown or settings.curriculum
    if not spec.entry.neural or depends_on_length or (folder / CHECKPOINT).exists():
        return
    lengths = {run.record.settings.get("epochs", 0) for run in study.store.runs(spec.name)}
    for epochs in sorted((n for n in lengths if 0 < n < settings.epochs), reverse=True):
        for run in runs_of(study, replace(spec, settings=settings.but(epochs=epochs))):
            if _may_reuse(spec, run.record.source) and (run.folder / CHECKPOINT).exists():
                _tell(f"Continuing from {run.id}, after its {epochs} epochs.")
                with stored(folder / CHECKPOINT) as scratch:
                    shutil.copyfile(run.folder / CHECKPOINT, scratch)
                return


def _save_articles(study: "Study", train: Corpus, record: Record, folder: Path) -> None:
    sketches = [_sketches(study, train)]
    if init_from := record.settings.get("init_from"):
        sketches.append(Run(Path(init_from)).articles)
        if not len(sketches[-1]):
            record.warning = UNCHECKED
    articles.save(folder / record.articles, np.concatenate(sketches))


def _save_replay(spec: Spec, system: Any, dev: Corpus, record: Record, folder: Path) -> None:
    """Save the scores that the weights must give again before they answer new questions."""
    sample = replay_sample(dev)
    scores = Predictions(sample, system.scores(sample)).scores
    if spec.code and np.abs(system.scores(sample) - scores).max() > TOLERANCE:
        record.notes.append(RANDOM_SCORES)
    record.store = dev.store.folder.name
    with stored(folder / "replay.npz") as scratch, scratch.open("wb") as stream:
        np.savez(stream, rows=sample.rows, scores=scores)


def with_every_split(study: "Study", run: Run) -> Run:
    """A stored run, once it has answered any split that the data has gained, such as `eval`."""
    if run.can_answer and run.record.kind != "function" and is_writable(run.folder):
        for split, corpus in study.data.scored.items():
            if not run.stored(corpus):
                with user_code.reporting_errors(run.record.system):
                    _write_predictions(study, run.record, run.system, split, run.folder)
    return run


def _write_predictions(
    study: "Study", record: Record, system: Any, split: str, folder: Path
) -> None:
    """Score a split, and store that without the questions on training articles."""
    corpus = study.data.splits[split]
    sample = study.sample(corpus, record.settings.get("sample") or len(corpus))
    answers = Predictions.of_sample(corpus, sample, system.scores)
    seen = _seen_in_training(study, record, split, folder)
    replace(answers, included=sample & ~seen, left_out=int(seen.sum())).write(folder, split)


def _seen_in_training(study: "Study", record: Record, split: str, folder: Path) -> np.ndarray:
    corpus = study.data.splits[split]
    learns = record.kind != "rule"
    train = _training_questions(study, learns, record.settings.get("train_fraction", 1))
    if learns and record.settings.get("init_from"):
        return articles.seen(corpus, articles.load(folder / record.articles))
    if learns and not study.data.is_scored_whole(split):
        return articles.seen(corpus, _sketches(study, train))
    is_same_store = corpus.store.fingerprint == train.store.fingerprint
    return np.isin(corpus.passages, train.passages) & is_same_store


def _sketches(study: "Study", train: Corpus) -> np.ndarray:
    by_name = study.data.origin != "rebuilt"  # whose names are all marked
    return articles.sketches(train, by_name)


def _tell(message: str) -> None:
    print(message, file=machine.notices())
