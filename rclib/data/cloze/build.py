"""From stories to a folder of cloze questions, after Hermann et al. (2015), in shards that survive a kill."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from rclib import machine, storage
from rclib.data.cloze.markers import Article, without_full_stop
from rclib.data.cloze.stories import Story, read_stories
from rclib.data.cloze.tokens import sentences, tokenise
from rclib.data.cloze.url_lists import STORY_NAME
from rclib.data.parsers import Parser, parallel_map
from rclib.data.questions import MAX_QUESTION_TOKENS, PLACEHOLDER, SPLITS, Fault, is_marker, listed
from rclib.errors import RclibError

FORMAT = 1
RECIPE = 1  # raise it whenever the same stories and parser would give other questions
MAX_ARTICLE_TOKENS = 2000
STORIES_PER_SHARD = 100
STORY_DROPS = ("unreadable", "duplicate", "no_body", "no_highlights", "too_long", "no_question")
QUESTION_DROPS = ("answer_not_in_article", "highlight_too_long")


class Source(NamedTuple):
    paths: list[Path]
    splits: Mapping[str, str] | None

    def __str__(self) -> str:
        return ", ".join(map(str, self.paths))

    @property
    def stamp(self) -> str:
        stamps = [*map(storage.stamp, self.paths), *filter(None, [self.splits])]
        return str(stamps[0]) if len(stamps) == 1 else storage.digest(stamps)

    def stories(self) -> Iterator[Story | Fault]:
        for story in (story for path in self.paths for story in read_stories(path)):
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
        finished = (out / "manifest.json").is_file()
        plan = {"format": FORMAT, "origin": "rebuilt", "recipe": RECIPE}
        unchanged = (
            finished and earlier["stamp"] == stamp and (skip_bad or not earlier["dropped_stories"]["unreadable"])
        )
        survey = None if unchanged else _survey(source, skip_bad)
        plan |= {"content": survey.content if survey else earlier["content"], "parser": parser.identity}
        _refuse_other_work(out, earlier, plan)
        manifest = earlier
        if survey and not finished:
            storage.write_json(out / "unfinished.json", plan)
            counts = survey.counts + _write_shards(source, out, parser, survey)
            if source.stamp != stamp:
                raise RclibError(f"{source} changed while it was being read. Delete {out} and run this again.")
            if not counts["kept"]:
                for name in ("questions", ".progress", "unfinished.json"):
                    storage.remove(out / name)
                causes = ", ".join(f"{counts[cause]:,} {cause}" for cause in STORY_DROPS if counts[cause])
                raise RclibError(f"No story in {source} gives a question ({causes.replace('_', ' ')}).")
            manifest = {**plan, "stamp": stamp, **_summary(counts)}
            storage.write_json(out / "manifest.json", manifest)
        storage.remove(out / ".progress")
        storage.remove(out / "unfinished.json")
        return manifest


def _earlier_build(out: Path) -> dict[str, Any]:
    """The record of the build that `out` holds, or nothing if it is free."""
    if out.exists() and not out.is_dir():
        raise RclibError(f"{out} is a file. Name a new or empty folder for the questions.")
    for file in (out / "manifest.json", out / "unfinished.json"):
        try:
            if json.loads(file.read_bytes())["origin"] == "rebuilt":
                return storage.read_manifest(file, FORMAT)
        except FileNotFoundError:
            continue
        except (ValueError, KeyError, TypeError):
            break  # some other program's file of that name
    if any(not file.name.startswith(".") for file in out.glob("*")):
        raise RclibError(f"{out} already holds other files. Name a new or empty folder for the questions.")
    return {}


def _refuse_other_work(out: Path, earlier: dict[str, Any], plan: dict[str, Any]) -> None:
    causes = {
        "content": "from other stories or splits",
        "parser": "with another parser",
        "recipe": "by another version of rclib",
    }
    for field, cause in causes.items():
        if earlier and earlier[field] != plan[field]:
            raise RclibError(f"{out} holds questions built {cause}. Name another folder, or delete that one.")


def _survey(stories: Source, skip_bad: bool) -> Survey:
    keys: dict[str, tuple[str, str | None]] = {}
    owners: dict[str, str] = {}
    counts: Counter[str] = Counter()
    faults: list[Fault] = []
    for story in machine.progress(stories.stories(), desc="Checking stories", unit=" stories"):
        counts["read"] += 1
        if isinstance(story, Story):
            key, place = story.key, (story.given_id, story.given_split)
            if story.given_id and owners.setdefault(story.given_id, key) != key:
                raise RclibError(f"Two different stories in {stories} have the id '{story.given_id[:50]}'.")
            keys[key] = min(keys.get(key, place), place, key=_held_out_first)
        elif skip_bad and not story.fatal:
            counts["unreadable"] += 1
        else:
            faults.append(story)
    if faults:
        remedy = [] if any(fault.fatal for fault in faults) else ["Correct them, or leave them out with --skip-bad."]
        raise RclibError("\n".join([f"Some stories in {stories} cannot be read.", *listed(faults, 20), *remedy]))
    if not keys:
        raise RclibError(
            f"{stories} holds no stories that can be read. They are .story files, or JSON Lines, CSV or Parquet "
            "files with the columns 'article' and 'highlights'."
        )
    counts["duplicate"] = counts["read"] - counts["unreadable"] - len(keys)
    content = [[key, *place] if any(place) else key for key, place in sorted(keys.items())]
    return Survey(storage.digest(content), keys, counts)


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


def _write_shards(stories: Source, out: Path, parser: Parser, survey: Survey) -> Counter[str]:
    """Write each shard and then its receipt. A shard whose receipt is there already is left as it is."""
    counts: Counter[str] = Counter()
    for scrap in list(out.rglob(".*.partial")):
        storage.remove(scrap)

    def count(receipt: dict[str, Any]) -> None:
        counts.update(receipt["counts"])
        bar.update(receipt["stories"])

    def remaining() -> Iterator[Shard]:
        source = _distinct(stories, survey)
        for number, batch in enumerate(iter(lambda: list(islice(source, STORIES_PER_SHARD)), [])):
            shard = Shard(f"{number:05d}", storage.digest([story.key for story in batch]), batch)
            file = out / ".progress" / shard.name
            if file.is_file() and (receipt := storage.read_json(file))["content"] == shard.content:
                count(receipt)
            else:
                storage.remove(file)
                storage.remove(out / "questions" / f"{shard.name}.jsonl")
                yield shard

    with machine.progress(total=len(survey.places), desc="Building questions", unit=" stories") as bar:
        for name, text, receipt in parallel_map(_build_shard, parser, remaining()):
            if text:
                storage.write_text(out / "questions" / f"{name}.jsonl", text)
            storage.write_json(out / ".progress" / name, receipt)
            count(receipt)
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
