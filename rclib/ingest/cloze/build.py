"""From stories to a folder of cloze questions, after Hermann et al. (2015), in shards that survive a kill."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from rclib.data.questions import MAX_QUESTION_TOKENS, PLACEHOLDER, SPLITS, is_marker
from rclib.ingest.cache import code_hash
from rclib.ingest.cloze.markers import Article, without_full_stop
from rclib.ingest.cloze.stories import Story
from rclib.ingest.cloze.survey import Survey
from rclib.ingest.cloze.tokens import sentences, tokenise
from rclib.ingest.parsers import Parser, parallel_map
from rclib.util import machine, storage
from rclib.util.errors import RclibError

FORMAT = 1  # of the folder that is written
# The code that reads stories and makes questions of them. After an edit of it, they are built again.
READERS = ("formats/cells.py", "formats/lines.py", "formats/records.py", "formats/split_names.py")
RECIPE = code_hash("cloze", "parsers", "sources/archives.py", "../data/questions.py", *READERS)
MAX_ARTICLE_TOKENS = 2000
STORIES_PER_SHARD = 100
STORY_DROPS = ("unreadable", "duplicate", "no_body", "no_highlights", "too_long", "no_question")
QUESTION_DROPS = ("answer_not_in_article", "highlight_too_long")


def questions_of(story: Story, parser: Parser) -> tuple[list[dict[str, Any]], Counter[str]]:
    """One question for each mention, in a highlight, of an entity of the article; and counts of what became of it."""
    body = sentences("\n".join(story.paragraphs))
    if not body or not story.highlights:
        return [], Counter(["no_highlights" if body else "no_body"])
    # Markers shorten no article by half, so the tagger can be spared one that is twice the limit.
    if sum(map(len, body)) > 2 * MAX_ARTICLE_TOKENS:
        return [], Counter(too_long=1)
    article = Article(body, parser)
    if len(article.tokens) > MAX_ARTICLE_TOKENS:
        return [], Counter(too_long=1)

    bullets = [
        without_full_stop(tokenise(highlight)) for highlight in dict.fromkeys(story.highlights)
    ]
    highlights = article.rewrite(
        [tokens for tokens in bullets if len(tokens) <= MAX_QUESTION_TOKENS]
    )
    counts = Counter(highlight_too_long=len(bullets) - len(highlights))
    key, split, passage, present = (
        story.given_id or story.key,
        story.split,
        " ".join(article.tokens),
        set(article.tokens),
    )
    questions = []
    for h, tokens in enumerate(highlights):
        for i, token in enumerate(tokens):
            if is_marker(token) and token not in present:
                counts["answer_not_in_article"] += 1
            elif is_marker(token):
                question = " ".join([*tokens[:i], PLACEHOLDER, *tokens[i + 1 :]])
                text = {
                    "passage": passage,
                    "question": question,
                    "answer": token,
                    "names": article.names,
                }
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
    out, paths = out.resolve(), [stories] if isinstance(stories, Path) else list(stories)
    for path in map(Path.resolve, paths):
        if out.is_relative_to(path) or path.is_relative_to(out):
            raise RclibError(
                f"One of {out} and {path} is inside the other. Name a new folder for the questions."
            )
    with storage.locked(out):
        record, survey = _earlier_build(out), Survey(paths, splits, skip_bad)
        plan = {"format": FORMAT, "origin": "rebuilt", "recipe": RECIPE}
        plan |= {"content": survey.content, "parser": parser.identity}
        for field, cause in {
            "content": "from other stories or splits",
            "parser": "with another parser",
        }.items():
            if record and record[field] != plan[field]:
                raise RclibError(
                    f"{out} holds questions built {cause}. Name another folder, or delete that one."
                )
        if record.get("recipe") != RECIPE or not is_whole(out):
            counts = survey.counts + _write_shards(survey, out, parser, plan, record)
            if not counts["kept"]:
                storage.remove(out / "unfinished.json")
                causes = ", ".join(
                    f"{counts[cause]:,} {cause}" for cause in STORY_DROPS if counts[cause]
                )
                raise RclibError(
                    f"No story in {survey.label} gives a question ({causes.replace('_', ' ')})."
                )
            record = {
                **plan,
                "stories": counts["read"],
                "stories_kept": counts["kept"],
                "questions": {split: counts[split] for split in SPLITS},
                "dropped_stories": {cause: counts[cause] for cause in STORY_DROPS},
                "dropped_questions": {cause: counts[cause] for cause in QUESTION_DROPS},
                "notes": survey.notes,
            }
            storage.write_json(out / "manifest.json", record)
        storage.remove(out / "unfinished.json")
        return record


def is_whole(out: Path) -> bool:
    """Whether a folder is finished, and has all of its questions as they were written."""
    with suppress(storage.Damaged):
        expected = sum(storage.read_json(out / "manifest.json")["questions"].values())
        return expected == sum(
            file.read_bytes().count(b"\n") for file in _shards(out) if storage.is_intact(file)
        )
    return False


def _shards(out: Path) -> list[Path]:
    return [file for file in out.glob("questions/*.jsonl") if file.stem.isdigit()]


def _earlier_build(out: Path) -> dict[str, Any]:
    """The manifest or the checkpoint in `out`, if it has one that can be read. A folder of other files is refused."""
    for name in ("manifest.json", "unfinished.json"):
        with suppress(storage.Damaged):
            record = storage.read_manifest(out / name, FORMAT)
            if isinstance(record, dict) and record.get("origin") == "rebuilt":
                return record
    if out.is_file() or (
        any(out.glob("[!.]*")) and not any(map(storage.has_checksum, _shards(out)))
    ):
        raise RclibError(
            f"{out} is a file, or already holds other files. Name a new folder for the questions."
        )
    return {}


def _write_shards(
    survey: Survey, out: Path, parser: Parser, plan: dict[str, Any], checkpoint: dict[str, Any]
) -> Counter[str]:
    """Write each shard whole, and then a checkpoint with the counts so far. Resume from one of the same plan."""
    plan = {**plan, "order": storage.digest(list(survey.places))}
    counts = Counter(checkpoint["counts"] if plan.items() <= checkpoint.items() else {})
    storage.write_json(out / "unfinished.json", {**plan, "counts": counts})
    storage.remove(out / "manifest.json")
    for file in _shards(out):
        if int(file.stem) >= counts["shards"]:
            storage.remove(file)
    stories = islice(survey, counts["done"], None)
    batches = iter(lambda: list(islice(stories, STORIES_PER_SHARD)), [])
    with machine.progress(
        total=len(survey.places), initial=counts["done"], desc="Building", unit=" stories"
    ) as bar:
        for text, outcome in parallel_map(_build_shard, parser, batches):
            if text:
                with storage.stored(out / "questions" / f"{counts['shards']:05d}.jsonl") as scratch:
                    scratch.write_text(text, encoding="utf-8")
            counts += outcome
            storage.write_json(out / "unfinished.json", {**plan, "counts": counts})
            bar.update(outcome["done"])
    return counts


def _build_shard(parser: Parser, stories: list[Story]) -> tuple[str, Counter[str]]:
    lines, counts = [], Counter(shards=1, done=len(stories))
    for story in stories:
        questions, outcome = questions_of(story, parser)
        lines += [json.dumps(question, ensure_ascii=False) + "\n" for question in questions]
        counts += outcome
    return "".join(lines), counts
