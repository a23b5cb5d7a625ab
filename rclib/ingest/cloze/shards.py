"""The files of a folder of rebuilt questions, and whether they are still as they were written."""

import json
from pathlib import Path
from typing import Any

from rclib import storage
from rclib.data.questions import SPLITS

RECEIPTS = ".progress"  # one for each shard: what went into it, and what came out


def shard_file(out: Path, name: str) -> Path:
    return out / "questions" / f"{name}.jsonl"


def is_whole(out: Path, manifest: dict[str, Any]) -> bool:
    """Whether a finished folder has all of its questions."""
    counts = [_questions_in(file) for file in out.glob("questions/[0-9]*.jsonl")]
    return None not in counts and sum(filter(None, counts)) == sum(manifest["questions"].values())


def sound_receipt(out: Path, name: str, content: str, plan: str, vouched: bool) -> dict[str, Any] | None:
    """A shard's receipt, if it was made from these stories by this plan and is undamaged.

    Format 1's receipts name no plan, so they count only where the folder's own record has `vouched` for it.
    """
    try:
        receipt = storage.read_json(out / RECEIPTS / name)
        asked = sum(receipt["counts"].get(split, 0) for split in SPLITS)
        same = receipt["content"] == content and receipt.get("plan", plan if vouched else None) == plan
    except (storage.Damaged, KeyError):
        return None
    return receipt if same and (not asked or _questions_in(shard_file(out, name)) == asked) else None


def _questions_in(file: Path) -> int | None:
    """None for a shard that is missing or damaged. One with no checksum must at least be JSON throughout."""
    try:
        with storage.opened(file):
            text = file.read_bytes()
            if not storage.has_checksum(file):
                for line in text.splitlines():
                    json.loads(line)
    except storage.Damaged:
        return None
    return text.count(b"\n")
