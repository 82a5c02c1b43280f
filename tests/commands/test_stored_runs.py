"""verify, compare, explain and report, on runs that are moved, edited or old."""

import hashlib
import json
import re
import shutil

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from audits import ROOT, differing_tables
from lender import FEATURES, INPUTS, applicants, fit
from recourse_engine import open_run, run_audit
from recourse_engine.analysis.tables import catalogue
from recourse_engine.store.manifest import FORMAT_VERSION
from recourse_engine.store.row_tables import ROW_TABLES
from recourse_engine.store.stored_run import StoredRun

PART = "part-000000.parquet"


def edit(folder, name, change, hide=True):
    """With `hide`, the editor also mends every hash."""
    change(pl.read_parquet(folder / name)).write_parquet(folder / name)
    if hide:
        manifest = StoredRun.finished(folder).manifest
        manifest.outputs[name] = hashlib.sha256((folder / name).read_bytes()).hexdigest()
        (folder / "manifest.json").write_bytes(manifest.dump())


def test_a_moved_run_verifies_reports_and_explains_without_its_inputs(
    lender, cli, tmp_path_factory
):
    run = run_audit(lender.audit(), out=lender.folder / "run")
    moved = shutil.move(run.folder, tmp_path_factory.mktemp("archive"))
    for name in ("model.json", "data.parquet", "audit.toml"):
        (lender.folder / name).unlink()
    status, text = cli("verify", moved, "--sample", 2)
    assert status == 0 and "data is no longer at" in text and "other solver agrees" in text
    assert cli("report", moved)[0] == cli("explain", moved, "A000001")[0] == 0


def lower(column):
    return lambda table: table.with_columns(pl.col(column) * 0.9)


def lower_one_cost(table):
    at = ((table["scenario"] == "ranks") & (table["status"] == "optimal")).arg_true()[7]
    return table.with_columns(table[name].scatter(at, 1e-5) for name in ("cost", "lower_bound"))


def deny_recourse(table):
    return table.with_columns(pl.col("status").replace("optimal", "infeasible"))


@pytest.mark.parametrize(
    ("name", "change", "hide", "named"),
    [
        (f"outcomes/{PART}", lower("cost"), False, f"outcomes/{PART} was changed"),
        (f"outcomes/{PART}", lower("cost"), True, "not that of the cheapest plan"),
        (f"outcomes/{PART}", deny_recourse, True, "milp solver finds|doesn't match the stored"),
        (f"changes/{PART}", lower("new_number"), True, "The model refuses a plan"),
        (f"changes/{PART}", lower("cost"), True, "The cost of a change of 'income' is wrong"),
        (f"people/{PART}", lower("debt"), True, "not those of the data"),
        (f"what_if/{PART}", lower_one_cost, True, "search solver finds another cost under"),
        (f"what_if/{PART}", lambda table: table[1:], True, "not those that were asked"),
        ("summary/gaps.parquet", lower("difference"), True, "gaps.parquet doesn't follow"),
    ],
)
def test_verify_names_what_was_edited(run_copy, cli, name, change, hide, named):
    edit(run_copy, name, change, hide)
    status, text = cli("verify", run_copy, "--sample", 2)
    assert status == 1 and any(words in text for words in named.split("|"))


def test_a_report_that_was_edited_and_struck_off_the_list_is_caught(run_copy, cli):
    manifest = json.loads((run_copy / "manifest.json").read_text())
    del manifest["outputs"]["report.html"]
    (run_copy / "manifest.json").write_text(json.dumps(manifest))
    text = cli("verify", run_copy, "--sample", 0)[1]
    assert "manifest.json was changed" in text and "report.html is not part of the run" in text


@pytest.mark.parametrize(
    "name", ["comparison.txt", "outcomes/more/a.parquet", "summary/.a.parquet"]
)
def test_an_added_file_under_one_of_our_names_is_caught(run_copy, cli, name):
    (run_copy / name).parent.mkdir(exist_ok=True)
    (run_copy / name).write_text("")
    status, text = cli("verify", run_copy, "--sample", 0)
    assert status == 1 and f"{name} is not part of the run" in text


def test_the_printed_hash_tells_a_run_from_one_whose_hashes_were_all_mended(
    finished, run_copy, cli
):
    said = cli("run", finished.folder.parent / "audit.toml", "--out", run_copy)[1]
    kept = ["--hash", re.search("[0-9a-f]{64}", said)[0], "--sample", 0]
    status, text = cli("verify", run_copy, *kept)
    assert status == 0 and kept[1] in text
    edit(run_copy, f"people/{PART}", lambda table: table)
    assert cli("verify", run_copy, *kept)[0] == 1


def test_verify_solves_each_status_again_and_names_the_routes(finished, cli):
    text = cli("verify", finished.folder, "--sample", 2)[1]
    for what in ("outcomes", "what-if rows"):
        assert f"{what} that search solved, milp solved again: 2 infeasible, 2 optimal" in text


def test_a_default_that_is_written_out_is_no_change(lender, cli):
    old = run_audit(lender.audit(), out=lender.folder / "old")
    features = FEATURES | {"home": FEATURES["home"] | {"change": "any"}, "late": {"change": "none"}}
    audit = lender.audit(decision={"favourable": 1, "threshold": 0.5}, features=features)
    new = run_audit(audit, out=lender.folder / "new")
    assert "They are the same." in cli("compare", old.folder, new.folder)[1]


def test_an_edited_setting_is_caught_and_gets_no_new_report(run_copy, cli):
    manifest = json.loads((run_copy / "manifest.json").read_text())
    manifest["scales"]["income"] = 1.0
    (run_copy / "manifest.json").write_text(json.dumps(manifest))
    status, text = cli("verify", run_copy, "--sample", 0)
    assert status == 1 and "manifest.json was changed" in text
    assert cli("report", run_copy)[0] == 2


def test_a_finding_of_a_group_that_is_pooled_is_not_gone(lender, cli):
    settings = {"groups": {"columns": ["sex"]}, "what_if": {"dependence": False}}
    old = run_audit(lender.audit(**settings), out=lender.folder / "old")
    lender.save(
        pl.concat(
            [lender.data, lender.data[:2].with_columns(sex=pl.lit("x"), id="B" + pl.col("id"))]
        )
    )
    new = run_audit(lender.audit(**settings), out=lender.folder / "new")
    assert old.summary["findings"] and "female (with a small group)" in new.report.read_text()
    for pair in ((old, new), (new, old)):
        text = cli("compare", pair[0].folder, pair[1].folder)[1]
        assert "none is shown to be wider" in text and "not tested" not in text
        figures, plans = text.split("Rates and costs, old")[1].split("Old plans under")
        (row,) = (line for line in figures.splitlines() if "female" in line)
        assert "(with a small group)" in row and "–" not in row
        assert re.search(r"female( \(with a small group\))? +\d+ +\d+", plans)


def test_verify_catches_a_false_proof_by_solving_again(run_copy, cli):
    def drop_plans(table):
        empty = {name: pl.lit(None, table.schema[name]) for name in ("cost", "changes")}
        return deny_recourse(table).with_columns(plans=pl.lit(0, pl.Int32), **empty)

    for part in (run_copy / "outcomes").iterdir():
        edit(run_copy, f"outcomes/{part.name}", drop_plans)
        edit(run_copy, f"changes/{part.name}", pl.DataFrame.clear)
    status, text = cli("verify", run_copy, "--sample", 2)
    assert status == 1 and "The milp solver finds another cost" in text


def test_verify_catches_an_edited_input(finished, cli, tmp_path):
    applicants(1500).with_columns(pl.col("age") + 1).write_parquet(tmp_path / "data.parquet")
    status, text = cli(
        "verify", finished.folder, "--data", tmp_path / "data.parquet", "--sample", 0
    )
    assert status == 1 and "data.parquet of the data was changed" in text


def test_report_rebuilds_everything_and_can_fail_on_findings(finished, run_copy, cli):
    shutil.rmtree(run_copy / "summary")
    for path in run_copy.glob("report.*"):
        path.unlink()
    assert cli("report", run_copy, "--fail-on-findings")[0] == 3
    assert differing_tables(run_copy, finished.folder) == []
    for name in ("report.html", "report.pdf", "report.xlsx", "summary.json"):
        assert (run_copy / name).read_bytes() == (finished.folder / name).read_bytes()


def test_report_does_not_vouch_for_edited_tables(run_copy, cli):
    edit(run_copy, f"outcomes/{PART}", lower("cost"), hide=False)
    status, text = cli("report", run_copy)
    assert status == 2 and "changed after the run" in text


def test_compare_counts_the_old_plans_that_still_win(finished, lender, cli):
    stricter, people = fit(applicants(3000, seed=5), strictness=0.15), applicants(1500)
    lender.save(applicants(800, seed=2))
    audit = lender.audit(features=FEATURES | {"home": {"change": "none"}})
    new = run_audit(audit, out=lender.folder / "new", model=stricter)
    status, text = cli("compare", finished.folder, new.folder)
    assert (
        status == 0
        and "The model changed" in text
        and re.search("features.home +listed +not set", text)
    )
    assert "scale" in text
    after, plans = people.to_pandas().astype({"income": float}), finished.table("changes")
    for change in plans.filter(plan=0).to_dicts():
        after.loc[change["row"], change["feature"]] = change["new_level"] or change["new_number"]
    advised = after.iloc[plans["row"].unique()].query("sex == 'female'")
    line = next(x for x in text.split("Old plans")[1].splitlines() if "female" in x)
    still = stricter.predict(advised[INPUTS]).sum()
    assert 0 < still < len(advised) and {str(len(advised)), str(still)} <= set(line.split())


def test_explain_shows_each_change_and_the_pair_effects(finished):
    changes = finished.table("changes").filter(pl.len().over("row", "plan") == 2, plan=0)
    change = changes.filter(feature="income").row(0, named=True)
    text = finished.explain(f"A{change['row']:06}")
    assert f"{change['old_number']:,.0f}" in text and f"{change['new_number']:,.0f}" in text
    assert "Plan 1" in text and "Joint effect of" not in text
    assert "Joint effect of" in finished.explain(f"A{change['row']:06}", arithmetic=True)


def test_explain_shows_what_holds_back_a_person_with_no_recourse(finished, ebm):
    outcome = finished.table("outcomes").filter(status="infeasible").row(0, named=True)
    text = finished.explain(outcome["id"])
    person = applicants(1500)[outcome["row"]].select(INPUTS)
    moves = {
        "income": range(-(-person["income"][0] // 100) * 100, 6001, 100),
        "debt": [cents / 100 for cents in range(10, round(person["debt"][0] * 100))],
        "home": ["own", "rent"],
    }
    for name, values in moves.items():
        tried = pl.DataFrame({name: [person[name][0], *values]})
        person = person.drop(name).join(tried, how="cross")
    best = ebm.decision_function(person[INPUTS].to_pandas()).max()
    assert "proven" in text and "late" in text and f"{abs(best):.3f}"[:-1] in text


def test_explain_names_an_unknown_id(finished, cli):
    status, text = cli("explain", finished.folder, "nobody")
    assert status == 2 and "'nobody'" in text


@pytest.mark.parametrize("command", ["verify", "report"])
@pytest.mark.parametrize(("version", "why"), [(99, "Upgrade recourse-audit"), (2, "no release")])
def test_a_format_that_is_not_known_is_refused(run_copy, cli, command, version, why):
    manifest = json.loads((run_copy / "manifest.json").read_text())
    (run_copy / "manifest.json").write_text(json.dumps(manifest | {"format_version": version}))
    status, text = cli(command, run_copy)
    assert status == 2 and f"format_version {version}," in text and why in text


@pytest.mark.parametrize("version", [1, *range(3, FORMAT_VERSION + 1)])
def test_every_released_format_opens_whole(version, cli, tmp_path):
    """Never make these folders again: they stand for what users have archived."""
    folder = shutil.copytree(ROOT / "tests" / "stored" / f"format-{version}", tmp_path / "stored")
    run = open_run(folder / "run")
    for name in (*ROW_TABLES, *(spec.name for spec in catalogue().values())):
        files = [*run.folder.glob(f"{name}/*" if name in ROW_TABLES else f"summary/{name}.parquet")]
        stored = [pl.read_parquet(file) for file in sorted(files)]
        assert run.table(name).equals(pl.concat(stored)) if files else run.table(name).is_empty()
    outcomes = run.table("outcomes")
    assert run.summary["counts"]["people"] == len(outcomes) and run.summary["findings"]
    for person in outcomes.unique("status")["id"]:
        assert person in run.explain(person)
    status, text = cli("verify", run.folder, "--data", folder / "data.parquet", "--sample", 3)
    assert status == 0, text
    assert cli("export", run.folder, tmp_path / "refused.csv")[0] == 0
    assert (
        cli("compare", run.folder, run.folder)[0] == 0
        and "Where groups differ" in run._repr_html_()
    )
    as_stored = shutil.copytree(run.folder, tmp_path / "as-stored")
    assert cli("report", run.folder)[0] == 0
    assert cli("compare", as_stored, run.folder, "--fail-on-findings")[0] == 0
    status, text = cli("verify", run.folder, "--sample", 0)
    assert status == 0 and "The summary follows" in text
    audit = (folder / "audit.toml").read_text().replace("[1, 2] }", "[1, 2], declined = [3] }")
    (folder / "audit.toml").write_text(audit)  # the step that CHANGELOG.md gives
    again = run_audit(folder / "audit.toml", out=tmp_path / "again")
    # Before format 4, scales counted every row once, the invalid and the excluded too.
    same = ["status", "score", *["cost"] * (version >= 4)]
    assert_frame_equal(again.table("outcomes")[same], outcomes[same], rel_tol=1e-9)
    status, text = cli("compare", run.folder, again.folder)
    assert status == 0 and "model changed" not in text


def test_the_counts_of_an_earlier_release_are_still_checked(cli, tmp_path):
    folder = shutil.copytree(ROOT / "tests" / "stored" / "format-3" / "run", tmp_path / "run")
    edit(folder, "summary/groups.parquet", lower("value"), hide=False)
    assert "groups.parquet doesn't follow" in cli("verify", folder, "--sample", 0)[1]
