"""`rclib init`: a folder of one's own, with copies of the notebooks and data sets."""

from pathlib import Path

from rclib.lab.launch.notebooks import NUMBERED
from rclib.util import machine
from rclib.util.storage import atomic

SHIPPED = (f"notebooks/{NUMBERED}", "params/**/*.yaml", "params/*.txt")
GUIDE = Path(__file__).with_name("starter_guide.md")


def copy_out(folder: Path) -> tuple[list[Path], list[Path]]:
    """Copy the files that the folder lacks. Returns those, and those that differ and are kept."""
    root = machine.shipped()
    sources = {folder / "README.md": GUIDE}
    for pattern in SHIPPED:
        sources |= {folder / file.relative_to(root): file for file in root.glob(pattern)}
    copied = []
    kept = []
    for target, source in sources.items():
        content = source.read_bytes()
        if not target.exists():
            with atomic(target) as scratch:
                scratch.write_bytes(content)
            copied.append(target)
        elif target.read_bytes() != content:
            kept.append(target)
    return copied, kept
