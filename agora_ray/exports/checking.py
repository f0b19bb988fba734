"""`agora captures check`: every fault, what the spec fails to account for, and pictures to look at."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

from agora_ray.exports import overlay
from agora_ray.exports.faults import Faults
from agora_ray.exports.importing import openings, survey_of
from agora_ray.exports.layout import SPEC, find_runs
from agora_ray.exports.runs import read_run
from agora_ray.files import replacing
from agora_ray.traces.advice import advise
from agora_ray.traces.fitting import fit
from agora_ray.traces.replay import Replay


class Findings(NamedTuple):
    faults: Faults
    notes: list[str]
    pictures: list[Path]
    steps: int


def check_files(folder: Path, save: Path) -> Findings:
    runs, faults, notes, pictures, tally = find_runs(folder), Faults(), [], [], Counter[str]()
    survey, spec = survey_of(folder, faults), None
    if survey and (traces := openings(runs, survey, faults)):
        with faults.at(folder / SPEC):
            spec = fit(survey, traces)
    for path in runs:
        if not survey or not (run := read_run(path, survey, Faults())):
            continue
        if spec:
            with faults.at(path):
                (replay := Replay(spec)).run(run.trace)
                tally.update(replay.tally)
        for view in run.views:
            with faults.at(path):
                if not (frames := overlay.sample(run, view)):
                    continue
                pictures.append(save / f"{'-'.join(view.relative_to(folder).parts)}.png")
                with replacing(pictures[-1]) as draft:
                    overlay.draw_sheet(run, view, frames).save(draft, "PNG")
                if (lag := overlay.better_lag(run, view, frames)) is not None:
                    notes.append(f"{view} fits the tables better with a video_lag of {lag}")
    return Findings(faults, [*notes, *(advise(survey, tally) if survey else ())], pictures, tally["steps"])
