"""Reads a folder of runs as periods, in their order."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import NamedTuple

from recourse_engine.analysis.over_time.digest import Digest, Period
from recourse_engine.analysis.over_time.series import references_of
from recourse_engine.errors import InputError, listed
from recourse_engine.places import kind_of, listing
from recourse_engine.report.context import context_of
from recourse_engine.run.summarise.digesting import digested
from recourse_engine.store.folder import MANIFEST, WORK
from recourse_engine.store.manifest import is_intact
from recourse_engine.store.stored_run import StoredRun
from recourse_engine.store.summary_files import DIGEST, WHOLE, load_summary

DATE_FORMS = ("%Y-%m-%d", "%Y-%m", "%Y/%m", "%B %Y", "%b %Y", "%Y %B", "%d %B %Y", "%Y")
QUARTER = re.compile(r"(\d{4})?\W*Q([1-4])\W*(\d{4})?", re.IGNORECASE)
USUAL_YEAR, LONGEST_YEAR = 12, 366


class _Found(NamedTuple):
    label: str
    started: str
    folder: str
    digest: Digest


def read_periods(folder: Path) -> tuple[list[Period], list[str]]:
    """And a sentence for each run that is passed over."""
    found, notes = list[_Found](), []
    for name in sorted(listing(folder)):
        try:
            found += filter(None, [_read(folder / name)])
        except InputError as error:
            notes.append(f"{name} is passed over. {str(error).replace(str(folder / name), 'it')}")
        except (ValueError, KeyError, TypeError, AttributeError, FileNotFoundError):
            notes.append(f"{name} is passed over. It is damaged.")
    found.sort(key=lambda run: run.started)
    latest = {(run.label, run.digest.fingerprints["people"]): run for run in found}
    for run in found:
        if (newer := latest[run.label, run.digest.fingerprints["people"]]) is not run:
            notes.append(f"{run.folder} is passed over. {newer.folder} audits the same data again.")
    if not latest:
        raise InputError(
            f"{folder} holds no finished run. Name the folder that has the runs.", *notes
        )
    periods = _as_periods(_in_order(sorted(latest.values(), key=lambda run: run.started)))
    return periods, [*_lost_references(periods), *notes]


def _lost_references(periods: Sequence[Period]) -> Iterator[str]:
    for attribute, group in references_of(periods).items():
        if lacking := [x.label for x in periods if group not in x.digest.names.get(attribute, ())]:
            yield (
                f"No gap by {attribute} is tested in {listed(lacking)}, for want of its reference "
                f"group, {group}."
            )


def _read(folder: Path) -> _Found | None:
    """None for what is no run."""
    if kind_of(folder / MANIFEST) != "file":
        if kind_of(folder / WORK / MANIFEST):
            raise InputError("It is unfinished.")
        if kind_of(folder / "outcomes"):
            raise InputError(f"It has no {MANIFEST}.")
        return None
    manifest = json.loads(content := (folder / MANIFEST).read_bytes())
    if not is_intact(content):
        raise InputError(f"Its {MANIFEST} was changed after the run.")
    if DIGEST in manifest["outputs"]:
        stored = (folder / DIGEST).read_bytes()
        if hashlib.sha256(stored).hexdigest() != manifest["outputs"][DIGEST]:
            raise InputError(f"Its {DIGEST} was changed after the run.")
        digest = Digest.model_validate_json(stored)
    else:
        digest = _from_the_summary(StoredRun.finished(folder))
    label = manifest["settings"]["report"].get("period") or manifest.get("day")
    return _Found(label or manifest["started"][:10], manifest["started"], folder.name, digest)


def _from_the_summary(run: StoredRun) -> Digest:
    """For a run of an earlier release, which has no sketches of its inputs."""
    hashes = {name: x for name, x in run.manifest.outputs.items() if name.startswith(WHOLE)}
    if altered := run.altered(hashes):
        raise InputError(f"Its {altered[0]} was changed after the run.")
    summary = load_summary(run)
    return digested(context_of(run, summary), summary, {})


def _date_of(label: str) -> date | None:
    if (found := QUARTER.fullmatch(label.strip())) and (year := found[1] or found[3]):
        return date(int(year) or 1, 3 * int(found[2]) - 2, 1)
    for form in DATE_FORMS:
        with suppress(ValueError):
            return datetime.strptime(label.strip(), form).date()
    return None


def _in_order(found: list[_Found]) -> list[_Found]:
    """By their dates, or by their numbers if they are named alike, or else as they were run."""
    if all(_date_of(run.label) for run in found):
        return sorted(found, key=lambda run: _date_of(run.label) or date.min)
    if len({re.sub(r"\d+", "0", run.label) for run in found}) == 1:
        return sorted(found, key=lambda run: [*map(int, re.findall(r"\d+", run.label))])
    return found


def _as_periods(found: Sequence[_Found]) -> list[Period]:
    """A year's length rests on the first periods, so that later runs change no earlier alert."""
    days = [_date_of(run.label) for run in found[:4]]
    steps = [(b - a).days for a, b in pairwise(days) if a and b]
    a_year = min(round(365.25 / max(median(steps), 0.5)), LONGEST_YEAR) if steps else USUAL_YEAR
    seen, periods, spellings = Counter[str](), [], dict[tuple[str, str], str]()
    for label, _, folder, as_stored in found:
        seen[label] += 1
        digest = as_stored.respelt(spellings)
        periods.append(
            Period(label + f" ({seen[label]})" * (seen[label] > 1), folder, digest, max(a_year, 1))
        )
    return periods
