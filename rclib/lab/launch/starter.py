"""`rclib init`: a folder of one's own, with copies of the notebooks and data sets that rclib ships, and a guide."""

from pathlib import Path

from rclib.lab.launch.notebooks import NUMBERED
from rclib.util import machine
from rclib.util.storage import atomic

SHIPPED = (f"notebooks/{NUMBERED}", "params/**/*.yaml", "params/*.txt")
GUIDE = Path(__file__).with_name("starter_guide.md")


def copy_out(folder: Path) -> tuple[list[Path], list[Path]]:
    """Copy the files that the folder lacks. Returns those, and those that it has in another form and keeps."""
    copied, kept = [], []
    root = machine.shipped()
    targets = {
        folder / file.relative_to(root): file for pattern in SHIPPED for file in root.glob(pattern)
    }
    for target, source in (targets | {folder / "README.md": GUIDE}).items():
        content = source.read_bytes()
        if not target.exists():
            with atomic(target) as scratch:
                scratch.write_bytes(content)
            copied.append(target)
        elif target.read_bytes() != content:
            kept.append(target)
    return copied, kept
