"""Making runs: by training a system, by calling a function, by combining runs, or from predictions."""

import shutil
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

import rclib
from rclib.config.settings import DATA, in_words
from rclib.data import articles
from rclib.data.corpus import Corpus
from rclib.ingest.datasets import Dataset
from rclib.lab.runs import lookup, source
from rclib.lab.runs.predictions import Predictions, file_of
from rclib.lab.runs.run import UNCHECKED, Run, combined, is_finished, replay_sample
from rclib.lab.runs.spec import Spec
from rclib.lab.runs.store import RunStore
from rclib.lab.systems.functions import Function, flat_scores
from rclib.lab.systems.table import NO_PARSE
from rclib.util import machine, user_code
from rclib.util.errors import RclibError
from rclib.util.storage import digest, is_writable, locked, read_json, remove, stored, write_json

CHECKPOINT = "checkpoint.pt"


class Fitter:
    """Each method returns a finished run that has predictions for every scored split, and reuses one if it can."""

    def __init__(self, store: RunStore, data: Dataset, data_hash: str) -> None:
        self.store, self.data, self.data_hash = store, data, data_hash
        self.dev = next(iter(data.scored.values()))  # data that is only for testing may have none

    def train(self, spec: Spec) -> Run:
        inputs, resolved = lookup.inputs_of(spec)
        record: dict[str, Any] = self._record(spec) | {
            "inputs": inputs,
            "store": self.dev.store.fingerprint,
            "store_folder": self.dev.store.folder.name,
        }
        record["settings"] = record["settings"] | resolved
        if resolved.get("parser") == "none":
            record |= {
                "name": spec.name + NO_PARSE,
                "title": f"{spec.plain_title} (no parse features)",
            }
        id = f"{record['name']}-{digest(spec.choices, inputs, self.data_hash)}"
        with locked(self.store.folder / id):
            earlier = lookup.matching(self.store, spec, self.data_hash, inputs)
            if run := next(
                (run for run in earlier if lookup.is_up_to_date(run, spec, self.dev)), None
            ):
                return self._reuse(run, spec, record, is_newest=run is earlier[0])
            if earlier:
                print(
                    f"The code has changed since {earlier[0].id}, so this is a new run.",
                    file=machine.notices(),
                )
            record |= self._code(spec)
            folder = self._folder_for(id, record, is_users=bool(spec.code))
            try:
                run = self.store.finish(folder, record | self._fit(spec, folder, inputs))
            except BaseException:
                if {file.name for file in folder.glob("[!.]*")} <= {"started.json", "history.csv"}:
                    remove(folder)  # there is nothing to resume
                raise
            remove(folder / "started.json")
            run.arguments = spec.settings.arguments
            return run

    def _record(self, spec: Spec) -> dict[str, Any]:
        settings, is_plain = spec.settings, (str, int, float, list, tuple, dict, type(None))
        return {
            **{
                "system": spec.system,
                "name": spec.name,
                "title": spec.plain_title,
                "kind": spec.entry.kind,
            },
            **{
                "settings": spec.hyperparameters,
                "choices": spec.choices,
                "ablation": spec.is_ablation,
            },
            **{
                "defaults": spec.entry.defaults,
                "arguments": spec.arguments,
                "takes": spec.argument_names,
            },
            "has_objects": not all(
                isinstance(value, is_plain) for value in settings.arguments.values()
            ),
            "differences": spec.differences,
            "data_changes": {
                name: in_words(value) for name, value in settings.changes.items() if name in DATA
            },
            "pretrained": spec.entry.pretrained or (settings.pretrained and bool(spec.code)),
            **self._about_data(),
        }

    def _about_data(self) -> dict[str, Any]:
        return {
            "corpus": self.data_hash,
            "data": self.data.describe(),
            "version": rclib.__version__,
        }

    def _code(self, spec: Spec) -> dict[str, Any]:
        losses = lookup.first_losses(
            spec, self.dev
        )  # first, as it may import more of the user's modules
        return {"losses": losses, "source": source.source_of(spec)}

    def _folder_for(self, id: str, record: dict[str, Any], is_users: bool) -> Path:
        """The folder of an unfinished run of the same spec and code, or else the first free one.

        rclib's own systems go on from another version's checkpoint, though that may have drawn other random numbers.
        """
        name, started = record["name"], {"spec": id, "source": record["source"]}
        for file in self.store.folder.glob(f"{name}-*/started.json"):
            with suppress(RclibError):
                other = read_json(file)
                is_same_version = other.pop("version") == record["version"]
                same_losses = lookup.same_losses(other.pop("losses"), record["losses"])
                if is_same_version:
                    is_same = other == started and same_losses
                else:
                    is_same = other["spec"] == id and (same_losses or not is_users)
                if is_same and not is_finished(file.parent):
                    return file.parent
        for attempt in count():
            folder = self.store.folder / (f"{name}-{digest(id, attempt)}" if attempt else id)
            if is_finished(folder):
                Run(
                    folder
                )  # a damaged run is for the user to restore or delete, not for us to train again
            elif not (folder / "started.json").exists():
                break
        write_json(
            folder / "started.json",
            started | {"version": record["version"], "losses": record["losses"]},
        )
        return folder

    def _fit(self, spec: Spec, folder: Path, inputs: dict[str, Any]) -> dict[str, Any]:
        """Fit, save and score a system. Returns what its record should say of that."""
        train, about = self._training_questions(spec), dict[str, Any]()
        if not (folder / CHECKPOINT).exists() and (shorter := self._shorter_run(spec, inputs)):
            print(
                f"Continuing from {shorter.id}, after its {shorter.settings.epochs} epochs",
                file=machine.notices(),
            )
            with stored(folder / CHECKPOINT) as scratch:
                shutil.copyfile(shorter.folder / CHECKPOINT, scratch)
            about = {
                "continued_from": shorter.id,
                "notes": [f"It continued from the last checkpoint of {shorter.id}."],
            }
        with user_code.reporting_errors(spec.system):
            system = lookup.new_system(spec)
            if spec.entry.neural:
                system.title = spec.title
            started = time.monotonic()
            history = system.fit(train, self.dev, folder) or []
            seconds = max(
                [time.monotonic() - started, *(point.get("seconds", 0) for point in history)]
            )
            system.save(folder)
            self._save_checks(spec, system, folder)
            for split, corpus in self._splits(spec).items():
                self._write(spec, folder, split, Predictions(corpus, system.scores(corpus)))
        if spec.hyperparameters.get("init_from") and not len(
            Run(Path(spec.hyperparameters["init_from"])).articles
        ):
            about["warning"] = UNCHECKED
        if not spec.entry.neural:  # a reader's is kept, for a run of more epochs to continue from
            remove(folder / CHECKPOINT)
        about |= {
            "seconds": seconds,
            "train_questions": getattr(system, "questions_used", len(train)),
        }
        about |= {
            "device": str(getattr(system, "device", "cpu")),
            "path": getattr(system, "path", "CPU"),
        }
        return about | getattr(system, "recorded", {}) | {"history": history}

    def _splits(self, spec: Spec) -> dict[str, Corpus]:
        """Those that a system is scored on. One that may be slow is spared `wide`."""
        is_slow = (
            spec.entry.pretrained
            or spec.settings.pretrained
            or (spec.code and not spec.entry.neural)
        )
        return self.data.scored if is_slow else self.data.reported

    def _training_questions(self, spec: Spec) -> Corpus:
        return (
            self.data.train.sample(spec.settings.train_fraction, seed=0)
            if spec.entry.learns
            else self.dev.take([])
        )

    def _shorter_run(self, spec: Spec, inputs: dict[str, Any]) -> Run | None:
        """A run that is this one's first epochs. There is none if the schedule depends on the number of updates."""
        if (
            not spec.entry.neural
            or spec.settings.max_updates
            or spec.settings.cooldown
            or spec.settings.curriculum
        ):
            return None
        done = {run.settings.epochs for run in lookup.runs_of(self.store, spec, self.data_hash)}
        for epochs in sorted((n for n in done if n < spec.settings.epochs), reverse=True):
            shorter = replace(spec, settings=spec.settings.but(epochs=epochs))
            for run in lookup.matching(self.store, shorter, self.data_hash, inputs):
                if (run.folder / CHECKPOINT).exists() and lookup.is_up_to_date(
                    run, shorter, self.dev
                ):
                    return run
        return None

    def _save_checks(self, spec: Spec, system: Any, folder: Path) -> None:
        """What later tells whether the code has changed, and whether a question is on a training article."""
        sample = replay_sample(self.dev)
        with stored(folder / "replay.npz") as scratch, scratch.open("wb") as stream:
            np.savez(
                stream, rows=sample.rows, scores=Predictions(sample, system.scores(sample)).scores
            )
        if spec.entry.learns:
            by_name = self.data.origin != "rebuilt"  # whose names are all marked
            rows = [articles.sketches(self._training_questions(spec), by_name)]
            if spec.hyperparameters.get("init_from"):
                rows.append(Run(Path(spec.hyperparameters["init_from"])).articles)
            articles.save(folder / "articles.npz", np.concatenate(rows))

    def _write(self, spec: Spec, folder: Path, split: str, answers: Predictions) -> None:
        """Store predictions, without the questions on training articles."""
        is_defined = self.data.is_scored_whole(split)
        if spec.entry.learns and (not is_defined or spec.hyperparameters.get("init_from")):
            seen = articles.seen(answers.corpus, articles.load(folder / "articles.npz"))
        else:
            train = self._training_questions(spec)
            is_same_store = (
                answers.corpus.store.fingerprint == train.store.fingerprint
            )  # each numbers its own passages
            seen = np.isin(answers.corpus.passages, train.passages) & is_same_store
        replace(answers, included=~seen, left_out=int(seen.sum())).write(folder, split)

    def _reuse(self, run: Run, spec: Spec, record: dict[str, Any], is_newest: bool) -> Run:
        if run.record.get("predictions_only") or not is_writable(run.folder):
            return run
        remove(run.folder / "started.json")  # left by a kill just as the run finished
        is_earlier = run.record.get("version") != rclib.__version__
        if is_earlier:
            self._save_checks(spec, run.system, run.folder)
        for split, corpus in self._splits(spec).items():
            if not (answers := run.stored(corpus)) or (is_earlier and answers.included.all()):
                with user_code.reporting_errors(spec.system):
                    self._write(
                        spec,
                        run.folder,
                        split,
                        answers or Predictions(corpus, run.system.scores(corpus)),
                    )
                run.forget_predictions()
        is_newly_pretrained = record["pretrained"] and not run.record["pretrained"]
        if is_earlier:  # from now on, an edit of the source is noticed
            self.store.mark_verified(run, record | self._code(spec) | {"data": run.record["data"]})
        elif (
            not is_newest
            or is_newly_pretrained
            or spec.system != read_json(run.folder / "run.json")["system"]
        ):
            update = {key: record[key] for key in ("system", "settings")}
            self.store.mark_verified(
                run, update | {"pretrained": record["pretrained"] or run.record["pretrained"]}
            )
        return run

    def call(self, spec: Spec, included: Mapping[str, np.ndarray]) -> Run:
        """A user's function, on the `included` questions. It is always called: no hash sees all that it reads."""
        function, record, splits = (
            Function(spec.entry.code, spec.settings),
            self._record(spec),
            self.data.scored,
        )
        asked = [(split, int(i)) for split in splits for i in np.flatnonzero(included[split])]
        hashes = source.source_of(
            spec
        )  # taken now, in case the file is edited while the function runs
        key = [
            spec.system,
            spec.choices,
            hashes,
            [corpus.fingerprint for corpus in splits.values()],
        ]
        journal = self.store.folder / f".{spec.name}-{digest(key)}.jsonl"
        with locked(journal), user_code.reporting_errors():
            replies = function.ask_all([(splits[split], i) for split, i in asked], journal)
            answers, notes = {}, []
            for split, corpus in splits.items():
                given = {
                    i: reply
                    for (where, i), reply in zip(asked, replies, strict=True)
                    if where == split
                }
                answered = np.isin(
                    np.arange(len(corpus)), [i for i, reply in given.items() if reply.probabilities]
                )
                texts = [given[i].text if i in given else None for i in range(len(corpus))]
                scores, has_texts = (
                    flat_scores(corpus, given),
                    any(text is not None for text in texts),
                )
                answers[split] = Predictions(
                    corpus, scores, answered, included[split], texts if has_texts else None
                )
                if wrong := len(given) - answered.sum():
                    notes.append(
                        f"{wrong:,} of {len(given):,} replies on {split} name no candidate, or several."
                    )
            record |= {"inputs": {}, "source": source.source_of(spec) | hashes, "notes": notes}
            run = self.save(
                f"{spec.name}-{digest(key, record['source'], replies)}", record, answers
            )
            remove(journal)
        return run

    def combine(self, members: Sequence[Run], name: str, about: dict[str, Any]) -> Run:
        if not (run := find_combined(self.store, members, name)):
            # A member that was removed and trained again has its old id, but maybe not its old answers.
            answers = [(member.id, member.scores(self.dev).tolist()) for member in members]
            folder = self.store.folder / f"{name}-{digest(answers)}"
            with locked(folder):
                system = combined(name, members)
                history = system.fit(self.dev, self.dev, folder)
                system.save(folder)
                record = {
                    "system": name,
                    "name": name,
                    "members": [member.id for member in members],
                    **about,
                }
                sizes = [member.record.get("train_questions", 0) for member in members]
                record |= {"history": history, "train_questions": max(sizes), **self._about_data()}
                run = self.store.finish(folder, record)
        run.members = list(members)
        for split, corpus in self.data.reported.items():
            is_wanted = split != "wide" or all(member.stored(corpus) for member in members)
            if is_wanted and not file_of(run.folder, corpus) and run.scored(corpus).any():
                left_out = max(member.left_out(corpus) for member in members)
                replace(run.answers(corpus), left_out=left_out).write(run.folder, split)
        return run

    def borrow(self, lender: Run) -> Run:
        """This data's questions, answered by a system that was trained on other data."""
        folder = self.store.folder / borrowed_id(lender, self.data_hash)
        if is_finished(folder) and lender.code and lender.can_answer:
            _ = lender.system  # which refuses if the user's code no longer gives that run's answers
        with locked(folder):
            for split, corpus in self.data.scored.items():
                if not file_of(folder, corpus):
                    (lender.stored(corpus) or _held_out_answers(lender, corpus)).write(
                        folder, split
                    )
            if is_finished(folder):
                return Run(folder, self.store.settings)
            origin = lender.record["data"].removeprefix("Data: ").partition(". Questions:")[0]
            record = {key: lender.record[key] for key in ("system", "settings", "history")}
            record |= {
                "name": f"{lender.name}_from_elsewhere",
                "title": f"{lender.plain_title}, trained on {origin}",
            }
            differences = lender.differences | lender.record.get("data_changes", {})
            differences.pop("eval_path", None)
            is_unchecked = any(
                part.record["history"] and not len(part.articles)
                for part in lender.members or [lender]
            )
            warning = f"{lender.warning} {UNCHECKED if is_unchecked else ''}".strip()
            record |= {
                "borrowed": str(lender.folder),
                "differences": differences,
                "warning": warning,
            }
            return self.store.finish(folder, record | self._about_data())

    def save(self, id: str, record: dict[str, Any], answers: Mapping[str, Predictions]) -> Run:
        """A run that is known by its answers. If it is there already, it becomes the newest of its name."""
        folder = self.store.folder / id
        for split, predictions in answers.items():
            predictions.write(folder, split)
        remove(folder / "verified.json")
        return self.store.finish(
            folder, {"settings": {}, "history": [], **record, **self._about_data()}
        )


def _held_out_answers(run: Run, corpus: Corpus) -> Predictions:
    seen = run.seen(corpus)
    return replace(run.answers(corpus), included=~seen, left_out=int(seen.sum()))


def find_combined(store: RunStore, members: Sequence[Run], name: str) -> Run | None:
    runs = (run for run in store.runs(f"{name}-") if set(run.members) == set(members))
    newest = max(member.record["finished"] for member in members)
    return next((run for run in runs if run.record["finished"] >= newest), None)


def borrowed_id(lender: Run, data_hash: str) -> str:
    return f"{lender.name}_from_elsewhere-{digest(lender.id, lender.record['finished'], data_hash)}"
