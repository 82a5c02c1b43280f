"""Every person in the files is audited, once, or the audit says why not."""

import json
from contextvars import Context

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recourse_engine import InputError, RunError, places, run_audit
from recourse_engine.run.execute.stages import run_task
from recourse_engine.run.job import run_direct
from recourse_engine.run.opening import open_job
from recourse_engine.run.progress import Progress
from recourse_engine.run.request import make_request
from recourse_engine.store import lock
from recourse_engine.store.stored_run import StoredRun
from small_audits import card, scores, small_audit, solve

CARD = card("x,<5,0", "x,>=5,10")


def test_many_small_files_give_what_one_does(lender):
    lender.data.write_csv(lender.folder / "one.csv")
    for at, part in enumerate(lender.data.iter_slices(7)):
        (folder := lender.folder / "parts" / f"batch={at:03}").mkdir(parents=True)
        marks = {"separator": ";", "decimal_comma": True} if at % 5 == 3 else {}
        part.select(part.columns[:: 1 - 2 * (at % 2)]).write_csv(folder / "a.csv", **marks)
    assert lender.solve(data="parts").equals(lender.solve(data="one.csv"))
    by_batch = lender.solve(data="parts", groups={"columns": ["batch"]}).outcomes["batch"]
    assert by_batch.to_list() == [f"{row // 7:03}" for row in range(600)]


@pytest.mark.parametrize("is_table", [False, True])
def test_a_column_that_nothing_reads_is_not_copied(lender, is_table):
    data = lender.data.with_columns(name=pl.lit("N" * 140_000))[:20]
    data.write_csv(lender.folder / "data.csv")
    request = make_request(lender.audit(data="data.csv"), data if is_table else None, None, None, 1)
    with open_job(request, lender.folder / "run"):
        (copy,) = (lender.folder / "run" / "work").glob("data-*")
        assert {"name", "age"}.isdisjoint(pl.read_parquet_schema(copy))
        assert not copy.stat().st_mode & 0o077


def test_a_failed_listing_is_no_empty_folder(bucket, lender, monkeypatch):
    for name in ("a/1.parquet", "b/2.parquet"):
        (bucket / "listed" / name).write_bytes((lender.folder / "data.parquet").read_bytes())
    store, settings = places.in_store(bucket)[0], {"data": f"{bucket}/listed", "id": None}
    assert lender.solve(**settings).manifest.rows == 1200
    for method, failing in (("ls", "listed/b"), ("info", "2.parquet")):

        def refuse(path, *more, real=getattr(store, method), failing=failing, **options):  # noqa: B008
            if path.rstrip("/").endswith(failing):
                raise PermissionError
            return real(path, *more, **options)

        with monkeypatch.context() as patch, pytest.raises(PermissionError):
            patch.setattr(store, method, refuse)
            lender.solve(**settings)


def delta_table(folder):
    """A checkpoint of two files, and then a commit that replaces the first."""
    (log := folder / "table" / "_delta_log").mkdir(parents=True)
    for name, values in (("a", [1, 2]), ("b b", [7]), ("c", [2])):
        pl.DataFrame({"x": values}).write_parquet(log.parent / f"{name}.parquet")
    adds = pa.table({"add": [{"path": "a.parquet"}, {"path": "b%20b.parquet"}, None]})
    pq.write_table(adds, log / f"{10:020}.checkpoint.parquet")
    commit = [{"add": {"path": "c.parquet"}}, {"remove": {"path": "a.parquet"}}]
    (log / f"{11:020}.json").write_text("\n".join(map(json.dumps, commit)))
    return log


def test_a_delta_table_is_read_from_its_checkpoint_on(tmp_path):
    log = delta_table(tmp_path)
    for data in ("table", "table/*.parquet"):
        assert scores(solve(tmp_path, None, CARD, data=data)) == [10, 0]
    (log / f"{12:020}.json").write_text(
        json.dumps({"add": {"path": "c.parquet", "deletionVector": {"cardinality": 1}}})
    )
    with pytest.raises(InputError, match="deletionVectors"):
        solve(tmp_path, None, CARD, data="table")
    (log / f"{11:020}.json").unlink()
    with pytest.raises(InputError, match="damaged or incomplete"):
        solve(tmp_path, None, CARD, data="table")


def test_one_row_of_faulty_probabilities_is_invalid_and_named(lender):
    shares = pl.Series([0.3] * 600).scatter(4, 0.9)
    lender.save(lender.data.with_columns(a=shares, b=0.7))
    groups = {"probabilities": {"origin": {"a": "a", "b": "b"}}}
    invalid = lender.solve(groups=groups).outcomes.filter(status="invalid")
    assert invalid["row", "problem"].rows() == [
        (4, "its probabilities of origin are not shares of 1")
    ]


def test_what_is_neither_approved_nor_declined_is_left_out(lender):
    recorded = {"column": "late", "approved": [0], "declined": [2, 6]}
    found = lender.solve(population={"recorded": recorded}).outcomes["recorded_approval"]
    assert found.to_list() == [{0: True, 1: None}.get(x, False) for x in lender.data["late"]]


def test_an_id_may_look_like_a_pattern_and_a_space_may_be_a_wide_one(tmp_path):
    audit = small_audit(
        tmp_path, {"x": [1], "^id$": ["a"]}, CARD, id="^id$", report={"title": "a\xa0b"}
    )
    audit.write_text(audit.read_text().replace(" = ", "\xa0=\xa0"), encoding="utf-8")
    run = run_audit(audit, out=tmp_path / "run")
    assert (
        "refused" in run.explain("a")
        and "a\xa0b" in StoredRun.finished(run.folder).manifest.settings.report.title
    )


def test_data_that_changes_under_a_run_is_not_said_to_resume(lender):
    request = make_request(lender.audit(), None, None, None, 1)
    with (
        pytest.raises(RunError, match="can't be resumed"),
        open_job(request, lender.folder / "run") as job,
    ):
        lender.save(lender.data.reverse())
        run_direct(job, Progress())


def test_a_rerun_clears_what_a_late_kill_left(finished, run_copy):
    (run_copy / "work").mkdir()
    (run_copy / "work" / "data-000000.parquet").write_bytes(b"people")
    run_audit(finished.folder.parent / "audit.toml", out=run_copy)
    assert not (run_copy / "work").exists()


def test_a_full_disk_leaves_no_part_of_an_export(finished, cli, tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", full)
        assert cli("export", finished.folder, tmp_path / "a.csv")[0] == 1
        assert (
            cli("compare", finished.folder, finished.folder, "--out", tmp_path / "a.html")[0] == 1
        )
    assert (
        not list(tmp_path.iterdir()) and cli("export", finished.folder, tmp_path / "a.csv")[0] == 0
    )


def test_a_run_that_lost_its_lease_writes_nothing_more(bucket, lender):
    request, folder = make_request(lender.audit(), None, None, None, 1), bucket / "taken-over"
    with pytest.raises(RunError, match="taken over"), open_job(request, folder) as job:
        (folder / lock.LOCK / "2").write_bytes(b"of another run")
        (theirs := folder / "outcomes" / "part-000000.parquet").write_bytes(b"theirs")
        job.solve(lambda tasks: [Context().run(run_task, task) for task in tasks], Progress())
    assert theirs.read_bytes() == b"theirs" and not places.listing(folder / "what_if")


def test_a_lease_whose_creation_was_sent_twice_is_ours(bucket, monkeypatch):
    monkeypatch.setattr(
        lock, "create", lambda *given: places.create(*given) and places.create(*given)
    )
    with lock.locked(bucket / "sent-twice") as lease:
        assert lease == 1
