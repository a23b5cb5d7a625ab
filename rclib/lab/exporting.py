"""`rclib export`: which of a data set's questions are written out, and in which form."""

from pathlib import Path

from rclib.ingest.export import export
from rclib.lab import harness
from rclib.lab.analysis.mistakes.probes import probe_sets
from rclib.lab.runs.study import Study
from rclib.util.outputs import check_output


def export_questions(
    study: Study, out: Path, probes: bool, lm_eval: bool, force: bool
) -> list[str]:
    """Write the splits, or the probes, to a folder. Returns what to tell the user.

    With `sample`, a split that is scored has only the questions that `rclib score` will count.
    """
    data = study.data_with_text
    sets = probe_sets(data) if probes else dict(data.splits)
    for name in sets.keys() & data.reported.keys():
        sets[name] = sets[name].take(study.sample(sets[name]))
    for name in sets:
        check_output(out / f"{name}.jsonl", force, study.settings.input_files)
    if lm_eval:
        sets.pop("train", None)
        return [f"Wrote {file}" for file in harness.write_task(sets, out, force)]
    files = export(sets, out, force)
    return [
        f"Wrote {len(corpus):,} questions of {data.label} to {file}"
        for file, corpus in zip(files, sets.values(), strict=True)
    ]
