"""What reaches a job's script. No cluster is needed, as nothing may be submitted."""

import pytest

from rclib import RclibError, Settings
from rclib.lab.launch import slurm
from rclib.lab.launch.grids import SlurmOptions, Task


@pytest.fixture
def submit(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(slurm.shutil, "which", str)
    monkeypatch.setattr(slurm, "_squeue", asked.append)  # as if Slurm did not answer

    def run(dataset="demo", grid="grid", **options):
        task = Task(
            tmp_path / "03.ipynb",
            Settings(),
            "03",
            tmp_path / dataset / "sweeps" / grid / "03.ipynb",
        )
        with pytest.raises(RclibError) as refusal:
            slurm.run_on_slurm([task], SlurmOptions(**options), None, {})
        return str(refusal.value), asked

    return run


@pytest.mark.parametrize("name", ["two\nlines", "run%j", "100%", "back\\slash"])
@pytest.mark.parametrize("part", ["dataset", "grid"])
def test_a_name_that_slurm_would_misread_is_refused(submit, part, name):
    message, asked = submit(**{part: name})
    assert "Rename" in message and "\n" not in message and not asked


@pytest.mark.parametrize(
    "options", [{"partition": "a\nb"}, {"sbatch": {"qos": "a\nb"}}, {"sbatch": {"a\nb": 1}}]
)
def test_so_is_an_option_with_a_line_break(submit, options):
    assert "line break" in submit(**options)[0]


def test_a_jobs_name_is_one_word(submit):
    assert submit(grid="été, again")[1][0].startswith("rclib-été-again-")
