"""Writes the trend of a folder of runs, over the one that it wrote before."""

import json
from contextlib import suppress
from pathlib import Path

from recourse_engine.analysis.over_time.drift import drifts
from recourse_engine.commands.trend.periods import read_periods
from recourse_engine.disclosure.periods import shown_series
from recourse_engine.errors import InputError
from recourse_engine.places import kind_of, make_folder
from recourse_engine.report.comparison.trend import Trend, trend_files
from recourse_engine.store.folder import (
    MANIFEST,
    clear_work,
    make_room,
    require_folder,
    write_whole,
)
from recourse_engine.store.lock import locked

RECORD = "trend.json"


def trend(folder: Path, out: Path) -> Trend:
    require_folder(out)
    if kind_of(out / MANIFEST):
        raise InputError(f"{out} is a run's folder. Choose another for the trend.")
    periods, notes = read_periods(folder)
    found = Trend(periods, shown_series(periods), list(drifts(periods)), notes)
    files, hashes = trend_files(found), {}
    make_folder(out)
    with locked(out):
        ours = _written_before(out)
        for name, content in files.items():
            if kept := make_room(out, name, content, ours):
                notes.append(f"{name} was not as trend wrote it. It is kept as {kept}.")
            hashes[name] = write_whole(out, name, content)
        alerts = [alert._asdict() for alert in found.alerts]
        record = json.dumps({"alerts": alerts, "passed_over": notes, "files": hashes}, indent=1)
        if not ours:
            make_room(out, RECORD, record.encode(), ())
        write_whole(out, RECORD, record.encode())
        clear_work(out)
    return found


def _written_before(out: Path) -> list[str]:
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
        return list(json.loads((out / RECORD).read_bytes())["files"].values())
    return []
