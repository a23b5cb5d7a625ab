"""Opening what earlier releases stored. Nothing else in rclib knows about their formats.

Format 1 was written by versions 0.1 and 0.2. The files on disk are never changed.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rclib.lab.systems.table import ENSEMBLE, NO_PARSE, SYSTEMS, is_ours
from rclib.util import user_code
from rclib.util.storage import digest, read_json

EARLIER: dict[str, str | None] = {"rclib": "earlier"}  # a source that is never today's


def upgrade(record: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The values of a `run.json`, in today's format."""
    if record["format"] > 1:
        return record
    if (folder / "verified.json").exists():
        record |= read_json(folder / "verified.json")
    is_shipped = "id" in record
    record["id"] = record.get("id", folder.name)
    record["kind"] = _kind(record, folder)
    record["title"] = record.get("title") or _title(record["name"])
    record["source"] = {} if is_shipped else _source(record)
    record["is_rounded"] = is_shipped
    record["has_weights"] = not record.get("predictions_only")
    record["takes"] = dict.fromkeys(record.get("takes", ()))
    record["data_label"] = record["data"].removeprefix("Data: ").partition(". Questions:")[0]
    record["source_run"] = record.get("borrowed", "")
    record["pretrained"] = record.get("pretrained", False) or record["system"] == "masked_lm"
    record.get("defaults", {}).pop("mixed_precision", None)
    if record["settings"].pop("mixed_precision", False):  # it stays in the run's key and title
        record["arguments"] = record.get("arguments", {}) | {"mixed_precision": True}
    if is_shipped:
        record["data_changes"] = {}  # they only said where the stories lay
    elif record["settings"] and "differences" not in record:  # its recipe is not known
        record["differences"] = {"run": record["id"][-6:]}
    if record["kind"] == "reader":
        record["settings"] = {"init_from": None} | record["settings"]
    if record["kind"] == "blend":
        _upgrade_blend(record, folder)
    return record


def _kind(record: dict[str, Any], folder: Path) -> str:
    if "members" in record:
        return "blend"
    if "borrowed" in record or record["name"].endswith("_from_elsewhere"):
        return "transfer"
    if "scored" in record:
        return "predictions"
    if "kind" in record:
        return record["kind"]
    if record["system"] in SYSTEMS:
        return SYSTEMS[record["system"]].kind
    if (folder / "weights.pt").exists():
        return "reader"
    return "fitted" if record["settings"] else "function"


def _title(name: str) -> str:
    if name.endswith(ENSEMBLE):
        return _title(name.removesuffix(ENSEMBLE)) + ", ensemble"
    if name.endswith(NO_PARSE):
        return _title(name.removesuffix(NO_PARSE)) + " (no parse features)"
    return SYSTEMS[name].title if name in SYSTEMS else user_code.short(name)


def _source(record: dict[str, Any]) -> dict[str, str | None]:
    """Hashes of the user's files still hold. Those of rclib's modules are replaced."""
    if record["kind"] in ("predictions", "blend", "transfer"):
        return {}
    users = {key: value for key, value in record.get("source", {}).items() if ":" in key}
    if users and record["kind"] == "function":
        return users
    return EARLIER | users


def _upgrade_blend(record: dict[str, Any], folder: Path) -> None:
    """Blends and ensembles were stored as runs. One opens with the weights that it had."""
    name = record["name"]
    if is_ours(name) and not name.endswith(ENSEMBLE) and name not in ("best", "best_from_scratch"):
        record["name"] = record["system"] = f"{name}_plus_{name}"  # two runs of one system
    record["fitted"] = {}
    if (folder / "blend.json").exists():
        record["fitted"]["weights"] = read_json(folder / "blend.json")
    if (folder / "cascade.json").exists():
        record["fitted"] |= read_json(folder / "cascade.json")


def upgrade_started(folder: Path) -> dict[str, Any]:
    """The `started.json` of an unfinished run. Version 0.1 wrote none, and named the folder so."""
    if not (folder / "started.json").exists():
        return {"key": folder.name, "source": EARLIER}
    started = read_json(folder / "started.json")
    if "spec" in started:
        return {"key": started["spec"], "source": EARLIER}
    return started


def earlier_journal(
    runs: Path, name: str, system: str, choices: Any, source: Any, splits: Iterable[str]
) -> Path:
    """Where version 0.2 kept a stopped function's answers. `splits` are their fingerprints."""
    if user_code.is_passed(system):
        system = f"<here>:{user_code.short(system)}"
    return runs / f".{name}-{digest([system, choices, source, list(splits)])}.jsonl"
