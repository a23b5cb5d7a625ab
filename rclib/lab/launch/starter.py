"""`rclib init`: a folder of one's own, with copies of the notebooks and data sets that rclib ships, and a guide."""

from pathlib import Path

from rclib import machine
from rclib.errors import RclibError
from rclib.lab.launch.notebooks import NUMBERED
from rclib.storage import atomic

SHIPPED = (f"notebooks/{NUMBERED}", "params/**/*.yaml", "params/*.txt")
GUIDE = Path(__file__).with_name("starter_guide.md")


def copy_out(folder: Path) -> tuple[list[Path], list[Path]]:
    """Copy the files that the folder lacks. Returns those, and those that it has in another form and keeps."""
    if folder.exists() and not folder.is_dir():
        raise RclibError(f"{folder} is a file. Name a folder.")
    copied, kept = [], []
    sources = sorted(file for pattern in SHIPPED for file in machine.shipped().glob(pattern))
    targets = {folder / source.relative_to(machine.shipped()): source for source in sources}
    for target, source in (targets | {folder / "README.md": GUIDE}).items():
        content = source.read_bytes()
        if not target.exists():
            with atomic(target) as scratch:
                scratch.write_bytes(content)
            copied.append(target)
        elif target.read_bytes() != content:
            kept.append(target)
    return copied, kept
