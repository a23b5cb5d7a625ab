"""From stories to a folder of cloze questions, in shards that survive a kill."""

import json
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from rclib.data.questions import MAX_QUESTION_TOKENS, PLACEHOLDER, SPLITS
from rclib.ingest.cache import code_hash
from rclib.ingest.cloze.markers import Article, without_full_stop
from rclib.ingest.cloze.stories import Story
from rclib.ingest.cloze.survey import Survey
from rclib.ingest.cloze.tokens import sentences, tokenise
from rclib.ingest.parsers import Parser
from rclib.ingest.parsers.workers import batches, parallel_map
from rclib.util import machine, storage
from rclib.util.errors import RclibError

FORMAT = 1  # of the folder that is written
# The code that reads stories and makes questions of them. After an edit, they are built again.
READERS = ("formats/cells.py", "formats/lines.py", "formats/records.py", "formats/split_names.py")
RECIPE = code_hash("cloze", "parsers", "sources/archives.py", "../data/questions.py", *READERS)
MAX_ARTICLE_TOKENS = 2000
STORIES_PER_SHARD = 100
STORY_DROPS = ("unreadable", "duplicate", "no_body", "no_highlights", "too_long", "no_question")
QUESTION_DROPS = ("answer_not_in_article", "highlight_too_long")

_to_json = json.JSONEncoder(ensure_ascii=False).encode


def questions_of(story: Story, parser: Parser) -> tuple[list[dict[str, Any]], Counter[str]]:
    """A question for each mention of one of the article's entities in a highlight.

    The counts say what was kept and what was dropped.
    """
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

    candidates = set(article.names)  # before the highlights add their own
    highlights = [without_full_stop(tokenise(text)) for text in dict.fromkeys(story.highlights)]
    short_enough = [tokens for tokens in highlights if len(tokens) <= MAX_QUESTION_TOKENS]
    counts = Counter(highlight_too_long=len(highlights) - len(short_enough))
    story_id = story.given_id or story.key
    split = story.split
    passage = " ".join(article.tokens)
    questions = []
    for number, tokens in enumerate(article.rewrite(short_enough)):
        for i, token in enumerate(tokens):
            if token in candidates:
                question = {
                    "id": f"{story_id}-{number}-{i}",
                    "split": split,
                    "passage": passage,
                    "question": " ".join([*tokens[:i], PLACEHOLDER, *tokens[i + 1 :]]),
                    "answer": token,
                    "names": article.names,
                }
                questions.append(question)
            elif token in article.names:
                counts["answer_not_in_article"] += 1
    counts[split] = len(questions)
    counts["kept" if questions else "no_question"] = 1
    return questions, counts


def build_cloze(
    stories: Path | Sequence[Path],
    out: Path,
    parser: Parser,
    *,
    skip_bad: bool = False,
    splits: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """Write the questions of `stories` to the folder `out`, or finish that. Returns its manifest.

    `splits` gives, by name, the split of each story that is not for training: see `read_url_lists`.
    """
    out = out.resolve()
    paths = [stories] if isinstance(stories, Path) else list(stories)
    for path in map(Path.resolve, paths):
        if out.is_relative_to(path) or path.is_relative_to(out):
            raise RclibError(
                f"One of {out} and {path} is inside the other. Name a new folder for the questions."
            )
    # The usual temporary folder may be small, or in memory.
    scratch_folder = out.parent if storage.is_writable(out.parent) else None
    with storage.locked(out), tempfile.TemporaryFile(dir=scratch_folder) as scratch:
        record = _earlier_build(out)
        survey = Survey(paths, splits, skip_bad, scratch)
        plan = {
            "format": FORMAT,
            "origin": "rebuilt",
            "recipe": RECIPE,
            "content": survey.content,
            "parser": parser.identity,
        }
        if record:
            _refuse_other_work(out, record, plan)
        if record.get("recipe") != RECIPE or not is_whole(out):
            counts = survey.counts + _write_shards(survey, out, parser, plan, record)
            if not counts["kept"]:
                storage.remove(out / "unfinished.json")
                raise RclibError(f"No story in {survey.label} gives a question ({_drops(counts)}).")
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
    try:
        manifest = storage.read_json(out / "manifest.json")
    except storage.Damaged:
        return False
    intact = filter(storage.is_intact, _shards(out))
    lines = sum(shard.read_bytes().count(b"\n") for shard in intact)
    return lines == sum(manifest["questions"].values())


def _shards(out: Path) -> list[Path]:
    return [file for file in out.glob("questions/*.jsonl") if file.stem.isdigit()]


def _earlier_build(out: Path) -> dict[str, Any]:
    """The manifest or checkpoint in `out`, if one can be read. Other files there are refused."""
    for name in ("manifest.json", "unfinished.json"):
        with suppress(storage.Damaged):
            record = storage.read_manifest(out / name, FORMAT)
            if isinstance(record, dict) and record.get("origin") == "rebuilt":
                return record
    has_files = any(out.glob("[!.]*"))
    has_shards = any(map(storage.has_checksum, _shards(out)))
    if out.is_file() or (has_files and not has_shards):
        raise RclibError(
            f"{out} is a file, or already holds other files. Name a new folder for the questions."
        )
    return {}


def _refuse_other_work(out: Path, record: dict[str, Any], plan: dict[str, Any]) -> None:
    remedy = "Name another folder, or delete that one."
    if record["content"] != plan["content"]:
        raise RclibError(f"{out} holds questions built from other stories or splits. {remedy}")
    if record["parser"] != plan["parser"]:
        raise RclibError(f"{out} holds questions built with another parser. {remedy}")


def _drops(counts: Counter[str]) -> str:
    causes = [f"{counts[cause]:,} {cause}" for cause in STORY_DROPS if counts[cause]]
    return ", ".join(causes).replace("_", " ")


def _write_shards(
    survey: Survey, out: Path, parser: Parser, plan: dict[str, Any], checkpoint: dict[str, Any]
) -> Counter[str]:
    """Write each shard whole, then a checkpoint of the counts. Resume from one of the same plan."""
    plan = {**plan, "order": storage.digest(list(survey.places))}
    counts: Counter[str] = Counter()
    if plan.items() <= checkpoint.items():
        counts.update(checkpoint["counts"])
    storage.write_json(out / "unfinished.json", {**plan, "counts": counts})
    storage.remove(out / "manifest.json")
    for shard in _shards(out):
        if int(shard.stem) >= counts["shards"]:
            storage.remove(shard)

    jobs = batches(islice(survey, counts["done"], None), STORIES_PER_SHARD)
    with machine.progress(
        total=len(survey.places), initial=counts["done"], desc="Building", unit=" stories"
    ) as bar:
        for content, shard_counts in parallel_map(_build_shard, parser, jobs):
            if content:
                with storage.stored(out / "questions" / f"{counts['shards']:05d}.jsonl") as file:
                    file.write_bytes(content)
            counts += shard_counts
            storage.write_json(out / "unfinished.json", {**plan, "counts": counts})
            bar.update(shard_counts["done"])
    return counts


def _build_shard(parser: Parser, stories: list[Story]) -> tuple[bytes, Counter[str]]:
    lines: list[bytes] = []
    counts = Counter(shards=1, done=len(stories))
    for story in stories:
        questions, story_counts = questions_of(story, parser)
        if questions:
            lines += _json_lines(questions)
        counts.update(story_counts)
    return b"".join(lines), counts


def _json_lines(questions: list[dict[str, Any]]) -> Iterator[bytes]:
    """One story's questions as `json.dumps` writes them, with what they share encoded only once."""
    passage = _to_json(questions[0]["passage"])
    names = _to_json(questions[0]["names"])
    for each in questions:
        line = (
            f'{{"id": {_to_json(each["id"])}, "split": {_to_json(each["split"])}, '
            f'"passage": {passage}, "question": {_to_json(each["question"])}, '
            f'"answer": {_to_json(each["answer"])}, "names": {names}}}\n'
        )
        yield line.encode()
