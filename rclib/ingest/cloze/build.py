"""From stories to a folder of cloze questions, after Hermann et al. (2015), in shards that survive a kill."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from rclib import machine, storage
from rclib.data.questions import (
    MAX_FAULTS,
    MAX_QUESTION_TOKENS,
    PLACEHOLDER,
    SPLITS,
    Fault,
    is_marker,
    listed,
    too_many_skipped,
)
from rclib.errors import RclibError
from rclib.ingest.cloze import shards
from rclib.ingest.cloze.markers import Article, without_full_stop
from rclib.ingest.cloze.stories import READER, Story, read_several
from rclib.ingest.cloze.tokens import sentences, tokenise
from rclib.ingest.cloze.url_lists import STORY_NAME
from rclib.ingest.formats.remarks import Remarks
from rclib.ingest.parsers import Parser, parallel_map

FORMAT = 1
RECIPE = 1  # raise it whenever the same stories and parser would give other questions
MAX_ARTICLE_TOKENS = 2000
STORIES_PER_SHARD = 100
CASELESS = 20  # stories with no capitals, after which the input is refused if they are most of it
STORY_DROPS = ("unreadable", "duplicate", "no_body", "no_highlights", "too_long", "no_question")
QUESTION_DROPS = ("answer_not_in_article", "highlight_too_long")


class OtherWork(RclibError):
    """The folder for the questions holds something else."""


class Source(NamedTuple):
    paths: list[Path]
    splits: Mapping[str, str] | None

    def __str__(self) -> str:
        return ", ".join(map(str, self.paths))

    @property
    def stamp(self) -> str:
        stamps = [*map(storage.stamp, self.paths), *filter(None, [self.splits])]
        return str(stamps[0]) if len(stamps) == 1 else storage.digest(stamps)

    def stories(self, remarks: Remarks | None = None) -> Iterator[Story | Fault]:
        for story in read_several(self.paths, remarks):
            if isinstance(story, Fault) or self.splits is None:
                yield story
            elif STORY_NAME.fullmatch(name := story.given_id.lower() or story.name):
                yield replace(story, given_id=name, given_split=self.splits.get(name, story.given_split or "train"))
            elif story.given_split:
                yield story
            else:
                raise RclibError(
                    f"The lists name a story by the SHA-1 of its URL, but {self} has one called '{name[:50]}'. "
                    "Keep the published file names or ids, or leave the lists out (`-p splits none`)."
                )


class Survey(NamedTuple):
    """What a first reading of the input finds, before any model is loaded or any file written."""

    content: str  # a hash of the set of stories
    places: dict[str, tuple[str, str | None]]  # the id and split that the input gives each distinct story, by its key
    counts: Counter[str]
    notes: list[str]


def questions_of(story: Story, parser: Parser) -> tuple[list[dict[str, Any]], Counter[str]]:
    """One question for each mention, in a highlight, of an entity of the article; and counts of what became of it."""
    body = sentences("\n".join(story.paragraphs))
    if not body:
        return [], Counter(no_body=1)
    if not story.highlights:
        return [], Counter(no_highlights=1)
    # Markers shorten no article by half, so the tagger can be spared one that is twice the limit.
    if sum(map(len, body)) > 2 * MAX_ARTICLE_TOKENS:
        return [], Counter(too_long=1)
    article = Article(body, parser)
    if len(article.tokens) > MAX_ARTICLE_TOKENS:
        return [], Counter(too_long=1)

    bullets = [without_full_stop(tokenise(highlight)) for highlight in dict.fromkeys(story.highlights)]
    highlights = article.rewrite([tokens for tokens in bullets if len(tokens) <= MAX_QUESTION_TOKENS])
    counts = Counter(highlight_too_long=len(bullets) - len(highlights))
    key, split, passage, present = story.id, story.split, " ".join(article.tokens), set(article.tokens)
    questions = []
    for h, tokens in enumerate(highlights):
        for i, token in enumerate(tokens):
            if is_marker(token) and token not in present:
                counts["answer_not_in_article"] += 1
            elif is_marker(token):
                question = " ".join([*tokens[:i], PLACEHOLDER, *tokens[i + 1 :]])
                text = {"passage": passage, "question": question, "answer": token, "names": article.names}
                questions.append({"id": f"{key}-{h}-{i}", "split": split, **text})
    counts.update({split: len(questions), "kept" if questions else "no_question": 1})
    return questions, counts


def build_cloze(
    stories: Path | Sequence[Path],
    out: Path,
    parser: Parser,
    *,
    skip_bad: bool = False,
    splits: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """Write the questions of `stories` to the folder `out`, or finish doing so, and return its manifest.

    `splits` gives the split of each story that is not for training, by its name: see `read_url_lists`.
    """
    out, source = out.resolve(), Source([stories] if isinstance(stories, Path) else list(stories), splits)
    for path in source.paths:
        if not path.exists():
            raise RclibError(f"{path} does not exist.")
        if out.is_relative_to(path.resolve()):
            raise RclibError(f"{out} is inside {path}, where the questions would be read as stories. Choose another.")
    with storage.locked(out):
        earlier, stamp = _earlier_build(out), source.stamp
        finished = "questions" in earlier and shards.is_whole(out, earlier)
        current = finished and earlier.get("reader") == READER
        unchanged = current and earlier["stamp"] == stamp and (skip_bad or not earlier["dropped_stories"]["unreadable"])
        survey = None if unchanged else _survey(source, skip_bad)
        plan = {"format": FORMAT, "origin": "rebuilt", "recipe": RECIPE, "reader": READER}
        plan |= {"content": survey.content if survey else earlier["content"], "parser": parser.identity}
        _refuse_other_work(out, earlier, plan)
        manifest = earlier
        if survey and not finished:
            storage.write_json(out / "unfinished.json", plan)
            storage.remove(out / "manifest.json")
            counts = survey.counts + _write_shards(source, out, parser, survey, vouched=bool(earlier))
            if source.stamp != stamp:
                raise RclibError(f"{source} changed while it was being read. Delete {out} and run this again.")
            if not counts["kept"]:
                for name in ("questions", shards.RECEIPTS, "unfinished.json"):
                    storage.remove(out / name)
                causes = ", ".join(f"{counts[cause]:,} {cause}" for cause in STORY_DROPS if counts[cause])
                raise RclibError(f"No story in {source} gives a question ({causes.replace('_', ' ')}).")
            manifest = _summary(counts)
        if survey and not current:
            manifest = {**plan, **manifest, "reader": READER, "stamp": stamp, "notes": survey.notes}
            storage.write_json(out / "manifest.json", manifest)
        storage.remove(out / "unfinished.json")
        return manifest


def _earlier_build(out: Path) -> dict[str, Any]:
    """The record of the build that `out` holds. Nothing, if it is free or if only its receipts can be trusted."""
    if out.exists() and not out.is_dir():
        raise RclibError(f"{out} is a file. Name a new or empty folder for the questions.")
    for file in (out / "manifest.json", out / "unfinished.json"):
        with suppress(storage.Damaged):
            record = storage.read_manifest(file, FORMAT)
            if isinstance(record, dict) and record.get("origin") == "rebuilt":
                return record
    if (out / shards.RECEIPTS).is_dir():
        return {}
    if (out / "manifest.json").is_file() and any(out.glob("questions/[0-9]*.jsonl")):
        raise OtherWork(f"{out / 'manifest.json'} is damaged. Name another folder, or delete that one.")
    if any(not file.name.startswith(".") for file in out.glob("*")):
        raise OtherWork(f"{out} already holds other files. Name a new or empty folder for the questions.")
    return {}


def _refuse_other_work(out: Path, earlier: dict[str, Any], plan: dict[str, Any]) -> None:
    causes = {
        "content": "from other stories or splits",
        "parser": "with another parser",
        "recipe": "by another version of rclib",
    }
    for field, cause in causes.items():
        if earlier and earlier[field] != plan[field]:
            raise OtherWork(f"{out} holds questions built {cause}. Name another folder, or delete that one.")


def _survey(stories: Source, skip_bad: bool) -> Survey:
    keys: dict[str, tuple[str, str | None]] = {}
    owners: dict[str, str] = {}
    counts: Counter[str] = Counter()
    faults: list[Fault] = []
    remarks, caseless, single = Remarks(), 0, 0
    absent = {name for name, split in (stories.splits or {}).items() if split != "train"}
    wanted = len(absent)
    for story in machine.progress(stories.stories(remarks), desc="Checking stories", unit=" stories"):
        counts["read"] += 1
        if isinstance(story, Story):
            key, place = story.key, (story.given_id, story.given_split)
            if story.given_id and owners.setdefault(story.given_id, key) != key:
                raise RclibError(f"Two different stories in {stories} have the id '{story.given_id[:50]}'.")
            keys[key] = min(keys.get(key, place), place, key=_held_out_first)
            caseless += story.is_caseless
            absent.discard(story.given_id)
            single += len(story.highlights) == 1
            if caseless >= CASELESS and 2 * caseless > counts["read"]:
                break
        elif skip_bad and not story.fatal:
            counts["unreadable"] += 1
            if too_many_skipped(counts["unreadable"], len(keys)):
                raise RclibError(f"{story}\nStopped after {counts['unreadable']:,} faults: most of the input is bad.")
        else:
            faults.append(story)
            if len(faults) == MAX_FAULTS:
                break
    require_capitals(stories, caseless, counts["read"])
    if faults:
        remedy = [] if any(fault.fatal for fault in faults) else ["Correct them, or leave them out with --skip-bad."]
        stop = [f"Stopped after {MAX_FAULTS:,} faults."] if len(faults) == MAX_FAULTS else []
        raise RclibError("\n".join([f"Some stories in {stories} cannot be read.", *listed(faults, 20), *stop, *remedy]))
    if not keys:
        raise RclibError(
            f"{stories} holds no stories that can be read. They are .story files, or JSON, CSV or Parquet "
            f"files with the columns 'article' and 'highlights'. {' '.join(remarks.notes())}".strip()
        )
    if 2 * single > counts["read"]:
        remarks.others.append(
            "Most stories have a single highlight. If that is several joined on one line, every question holds them "
            "all: put each on a line of its own."
        )
    if absent:
        remarks.others.append(f"Of the {wanted:,} stories listed for dev and test, {len(absent):,} are missing.")
    counts["duplicate"] = counts["read"] - counts["unreadable"] - len(keys)
    content = [[key, *place] if any(place) else key for key, place in sorted(keys.items())]
    return Survey(storage.digest(content), keys, counts, remarks.notes(about_splits=stories.splits is None))


def require_capitals(source: Source | Path, caseless: int, read: int) -> None:
    if 2 * caseless > read:
        raise RclibError(
            f"The stories in {source}, or their highlights, are lower-cased or all in capitals. Names are found by "
            "their capitals, so these would give no questions. Use the stories as they were published."
        )


def _held_out_first(place: tuple[str, str | None]) -> tuple[int, str]:
    """Of a story's copies, the one that is kept is never trained on if another is for testing."""
    return ("test", "dev", "train", None).index(place[1]), place[0]


def _distinct(stories: Source, survey: Survey) -> Iterator[Story]:
    left = dict(survey.places)
    for story in stories.stories():
        if isinstance(story, Story) and (place := left.pop(story.key, None)):
            yield replace(story, given_id=place[0], given_split=place[1])


class Shard(NamedTuple):
    name: str
    content: str  # a hash of its stories
    stories: list[Story]


def _write_shards(stories: Source, out: Path, parser: Parser, survey: Survey, vouched: bool) -> Counter[str]:
    """Write each shard and then its receipt. A sound shard whose receipt is there already is left as it is."""
    counts: Counter[str] = Counter()
    names: set[str] = set()
    for scrap in list(out.rglob(".*.partial")):
        storage.remove(scrap)

    def count(receipt: dict[str, Any]) -> None:
        counts.update(receipt["counts"])
        bar.update(receipt["stories"])

    def discard(name: str) -> None:
        storage.remove(out / shards.RECEIPTS / name)
        storage.remove(shards.shard_file(out, name))

    def remaining() -> Iterator[Shard]:
        source = _distinct(stories, survey)
        for number, batch in enumerate(iter(lambda: list(islice(source, STORIES_PER_SHARD)), [])):
            shard = Shard(f"{number:05d}", storage.digest([story.key for story in batch]), batch)
            names.add(shard.name)
            if receipt := shards.sound_receipt(out, shard.name, shard.content, plan, vouched):
                count(receipt)
            else:
                discard(shard.name)
                yield shard

    plan = storage.digest(RECIPE, parser.identity, survey.content)
    with machine.progress(total=len(survey.places), desc="Building questions", unit=" stories") as bar:
        for name, text, receipt in parallel_map(_build_shard, parser, remaining()):
            if text:
                with storage.stored(shards.shard_file(out, name)) as scratch:
                    scratch.write_text(text, encoding="utf-8")
            storage.write_json(out / shards.RECEIPTS / name, {**receipt, "plan": plan})
            count(receipt)
    for name in {file.stem for file in out.glob("questions/[0-9]*.jsonl")} - names:
        discard(name)
    return counts


def _build_shard(parser: Parser, shard: Shard) -> tuple[str, str, dict[str, Any]]:
    lines: list[str] = []
    counts: Counter[str] = Counter()
    for story in shard.stories:
        questions, outcome = questions_of(story, parser)
        lines += [json.dumps(question, ensure_ascii=False) + "\n" for question in questions]
        counts += outcome
    return shard.name, "".join(lines), {"content": shard.content, "stories": len(shard.stories), "counts": counts}


def _summary(counts: Counter[str]) -> dict[str, Any]:
    return {
        "stories": counts["read"],
        "stories_kept": counts["kept"],
        "questions": {split: counts[split] for split in SPLITS},
        "dropped_stories": {cause: counts[cause] for cause in STORY_DROPS},
        "dropped_questions": {cause: counts[cause] for cause in QUESTION_DROPS},
    }
