"""One person's case: reasons, corrections and letters, held against fresh audits."""

import json
from datetime import date

import numpy as np
import polars as pl
import pytest
from pypdf import PdfReader
from xgboost import XGBClassifier

import bureau
from audits import Solved, write_audit
from lender import INPUTS, Lender, applicants
from recourse_engine import run_audit
from recourse_engine.commands.cases.building import Cases
from recourse_engine.commands.cases.explain import edits_from
from recourse_engine.commands.review.form import Form, field_of

LEVERS = {
    "income": {"change": "increase", "step": 100, "range": [0, 9000]},
    "debt": {"change": "decrease", "step": 10, "range": [0, 2000]},
}
RATIO = {"derived": {"dti": "100 * debt / income"}}
CARD = """<PMML><DataDictionary>
<DataField name="income" dataType="double" optype="continuous"/>
<DataField name="debt" dataType="double" optype="continuous"/>
<DataField name="cards" dataType="double" optype="continuous"/>
</DataDictionary>
<Scorecard initialScore="100"><Characteristics>{}</Characteristics></Scorecard></PMML>"""
BINS = {
    "income": [(3000, 0, "LOW"), (5000, 25, ""), (7500, 45, ""), (1e9, 60, "")],
    "debt": [(400, 50, ""), (900, 30, ""), (1500, 10, ""), (1e9, 0, "")],
    "cards": [(3, 20, ""), (1e9, 0, "")],
}


def card():
    attribute = (
        '<Attribute partialScore="{1}" reasonCode="{2}">'
        '<SimplePredicate field="{3}" operator="lessThan" value="{0}"/></Attribute>'
    )
    codes = {"income": "INC", "debt": "USE", "cards": "USE"}
    return CARD.format(
        "".join(
            f'<Characteristic reasonCode="{codes[name]}">'
            + "".join(attribute.format(*each, name) for each in bins)
            + "</Characteristic>"
            for name, bins in BINS.items()
        )
    )


@pytest.fixture(scope="module")
def kinds(tmp_path_factory):
    """A folder, and the settings of an audit of each kind."""
    folder, data = tmp_path_factory.mktemp("kinds"), bureau.records(400)
    data.write_parquet(folder / "data.parquet")
    bureau.records(600, seed=3).write_parquet(folder / "reference.parquet")
    bureau.fit().to_json(folder / "ebm.json")
    inputs = data["income", "debt", "cards"].to_pandas()
    trees = XGBClassifier(n_estimators=20, max_depth=3, n_jobs=1)
    trees.fit(inputs, inputs.income - 3 * inputs.debt - 300 * inputs.cards > 2000)
    trees.save_model(folder / "trees.json")
    (folder / "card.pmml").write_text(card())
    home = {"columns": {level: f"home_{level}" for level in bureau.HOMES}}
    plain = {"data": "data.parquet", "reference": "reference.parquet", "features": LEVERS}
    plain |= {"decision": {"favourable": 1}, "plans": {"count": 3}}
    return folder, {
        "ebm": plain
        | {"model": "ebm.json", "features": {"income": LEVERS["income"], "dti": {}, "home": home}},
        "trees": plain | {"model": "trees.json"},
        "card": plain | {"model": "card.pmml", "decision": {"cutoff": 180}},
        "linked": plain
        | RATIO
        | {
            "model": "ebm.json",
            "features": LEVERS | {"home": home},
            "decision": {"favourable": 1, "require": {"too much debt": "dti <= 30"}},
            "constraints": {"a tenth stays": "debt >= 0.1 * old.debt"},
        },
    }


def cases_of(folder, settings, out):
    return Cases(Solved(write_audit(folder / "audit.toml", settings), out).run)


@pytest.mark.parametrize("kind", ["ebm", "trees", "card", "linked"])
def test_an_edit_gives_what_a_fresh_audit_of_that_person_gives(kinds, kind, tmp_path):
    (folder, all_settings), rng, seen = kinds, np.random.default_rng(0), []
    settings, data = all_settings[kind], bureau.records(400)
    cases = cases_of(folder, settings, tmp_path / "run")
    outcomes, levers = cases.run.part("outcomes", 0), list(settings["features"])
    for at, row in enumerate(rng.choice(outcomes.filter(status="optimal")["row"], 6).tolist()):
        income, fixed = int(rng.integers(20, 70)) * 100, levers[at % len(levers)]
        features = {name: dict(keys) for name, keys in settings["features"].items()}
        fresh = {"data": "one.parquet", "features": features}
        if at < 3:
            case = cases.one(row, edits_from(cases.run, [f"income={income:,}"], [fixed])).case
            features[fixed] = {"change": "none", "columns": features[fixed].get("columns")}
            features[fixed] = {key: x for key, x in features[fixed].items() if x}
        else:
            effort, most, cap = (1, 4, 5)[at - 3], int(rng.integers(60, 90)) * 100, 1 + at % 2
            typed = {"value": income, "effort": effort, "high": most}
            fields = {field_of(cases.run, key, "income"): [str(x)] for key, x in typed.items()}
            case = Form(cases, row, fields | {"cap": [str(cap)]}).worked().case
            features["income"] |= {"difficulty": effort, "range": [0, most]}
            fresh["plans"] = {"count": 3, "max_changes": cap}
        person = data[row].with_columns(income=pl.lit(income, pl.Int64))
        follows = [(100 * pl.col("debt") / income).alias("dti")] * (kind == "linked")
        person.with_columns(follows).write_parquet(folder / "one.parquet")
        again = cases_of(folder, settings | fresh, tmp_path / str(at))
        expected = again.one(0, edits_from(again.run, [], [])).case
        assert (case.status, case.standing) == (expected.status, expected.standing)
        assert [x.cost for x in case.plans] == pytest.approx([x.cost for x in expected.plans])
        assert [x[:4] for x in case.reasons] == [x[:4] for x in expected.reasons]
        assert [x.feature for x in case.followers] == ["dti"] * (kind == "linked")
        seen.append(case.status)
    assert seen.count("optimal") >= 2


def explained(cli, *arguments):
    status, text = cli("explain", *arguments, "--json")
    assert status == 0, text
    return json.loads(text)


def test_a_cards_codes_are_by_bin_and_features_share_one(kinds, tmp_path):
    folder, settings = kinds[0], kinds[1]["card"]
    worded = {"reasons": {"codes": {"USE": {"text": "Use of credit is {direction}"}}}}
    cases, data = cases_of(folder, settings | worded, tmp_path / "run"), bureau.records(400)
    stretched = (data["income"] < 3000) & (data["debt"] >= 1500) & (data["cards"] >= 3)
    reasons = cases.one(stretched.arg_true()[0], edits_from(cases.run, [], [])).case.reasons
    assert {(x.code, x.direction, x.text) for x in reasons} == {
        ("LOW", "too low", "Income is too low"),
        ("USE", "too high", "Use of credit is too high"),
    }


def test_both_methods_and_a_person_alone_have_reasons(lender, ebm):
    everyone = Cases(lender.solve(reasons={"against": "everyone"}).run)
    shares = np.array(
        [[(x in term) / len(term.split(" & ")) for x in INPUTS] for term in ebm.term_names_]
    )
    parts = ebm.eval_terms(lender.data[INPUTS].to_pandas()) @ shares
    ((_, found),) = everyone.refused(0)
    for case in found:
        shortfalls = parts.mean(axis=0) - parts[case.row]
        expected = [INPUTS[at] for at in np.argsort(-shortfalls)[:4] if shortfalls[at] > 0]
        assert [reason.name for reason in case.reasons] == expected
    directions = {(x.name, x.direction) for case in found for x in case.reasons[:1]}
    assert {x for x in directions if x[1]} == {
        ("income", "too low"),
        ("debt", "too high"),
        ("late", "too high"),
    }
    lender.save(lender.data[found[0].row])
    ((_, (alone,)),) = Cases(lender.solve().run).refused(0)
    assert alone.reasons[0].name == found[0].reasons[0].name


def test_every_failed_knock_out_is_named_and_a_wrong_code_is_refused(lender, cli):
    require = {f"rule {at}": f"age > {90 + at}" for at in range(5)}
    codes = {"K": {"features": ["rule 4"], "text": "Too young"}}
    run = lender.solve(decision={"favourable": 1, "require": require}, reasons={"codes": codes}).run
    reasons = next(Cases(run).refused(0))[1][0].reasons
    assert [x.name for x in reasons[:5]] == list(require) and reasons[4][1:4] == (
        "K",
        None,
        "Too young",
    )
    status, text = cli(
        "run", lender.audit(reasons={"codes": {"K": {"features": ["incom"]}}}), "--direct"
    )
    assert status == 2 and "'income'" in text


@pytest.fixture(scope="module")
def decided(ebm, tmp_path_factory):
    """The lender approved every third person, whatever the model said."""
    data = applicants(90).with_columns(
        action=pl.int_range(pl.len()) % 3 == 0, spent=(pl.col("debt") * pl.col("income")).round(2)
    )
    data = data.with_columns(data["spent"].scatter(1, 5.0), id="- <i>" + pl.col("id"))
    lender = Lender(tmp_path_factory.mktemp("decided"), ebm, data)
    audit = lender.audit(
        population={"recorded": {"column": "action", "approved": [True]}},
        derived={"spent": "debt * income"},
        decision={"favourable": 1, "require": ["spent < 9000"]},
    )
    return run_audit(audit, out=lender.folder / "run", workers=1)


def test_the_lenders_decision_is_shown_and_only_the_declined_get_letters(decided, cli, tmp_path):
    refused = decided.table("outcomes").filter(pl.col("status") != "approved")
    spared, declined = (refused.filter(recorded_approval=x) for x in (True, False))
    text = decided.explain(spared["id"][0])
    assert "The lender approved this person" in text and "are refused" not in text
    status, text = cli("explain", decided.folder, spared["id"][0], "--letter", tmp_path / "a.html")
    assert status == 2 and "no refusal" in text
    assert (
        f"approved {len(spared)} of them" in cli("export", decided.folder, tmp_path / "all.csv")[1]
    )
    assert (
        pl.read_csv(tmp_path / "all.csv").filter(recorded="declined")["row"].equals(declined["row"])
    )
    assert cli("letters", decided.folder, "--out", tmp_path / "letters")[0] == 0
    files = list((tmp_path / "letters").iterdir())
    assert len(files) == len(declined) and not files[0].stat().st_mode & 0o077
    assert all(x.read_text().count("A000") == 1 and "<i>" not in x.read_text() for x in files)
    assert cli("letters", decided.folder, "--out", tmp_path / "letters")[0] == 2


def test_a_letter_has_the_case_and_a_template_may_replace_it(decided, cli, tmp_path):
    row = decided.table("outcomes").filter(status="optimal", recorded_approval=False)["row"][0]
    ask, case = (
        ("explain", decided.folder, row, "--row"),
        explained(cli, decided.folder, row, "--row"),
    )
    assert cli(*ask, "--letter", tmp_path / "a.pdf")[0] == 0
    text = " ".join(PdfReader(tmp_path / "a.pdf").pages[0].extract_text().split())
    assert all(x["text"] in text for x in case["reasons"]) and "no promise of approval" in text
    assert str(date.today().year) in text and case["cost"] == pytest.approx(
        case["plans"][0]["cost"]
    )
    (mine := tmp_path / "mine.txt").write_text("#\xa0Hello \r\n{{ id }}\r\n", "utf-8-sig")
    assert cli(*ask, "--letter", tmp_path / "b.html", "--template", mine)[0] == 0
    assert "<h1>Hello" in (page := (tmp_path / "b.html").read_text()) and "<li>" not in page
    for template, cause in (
        ("{{ name }}", "'name'"),
        ("{% if %}", "line 1"),
        ("", "is empty"),
        ("{{ id.__class__.x }}", "unsafe"),
    ):
        mine.write_text(template)
        status, text = cli(*ask, "--letter", tmp_path / "c.html", "--template", mine)
        assert status == 2 and cause in text and not (tmp_path / "c.html").exists()


def test_a_stale_ratio_is_pointed_out_and_may_be_corrected_itself(decided, cli):
    assert explained(cli, decided.folder, 1, "--row")["stale"] == ["spent"]
    case = explained(cli, decided.folder, 2, "--row", "--set", "spent=9500", "--set", "income=10")
    assert case["failed"] == ["spent < 9000"] and len(case["corrections"]) == 2


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--set", "incom=5"], "'income'"),
        (["--set", "income=1,5"], "not a number"),
        (["--set", "income=inf"], "not a number"),
        (["--set", "income=1e30"], "absurdly large"),
        (["--set", "income"], "COLUMN=VALUE"),
        (["--set", "home=owns"], "'own'"),
        (["--fix", "spent"], "follows from others"),
        (["--fix", "dept"], "'debt'"),
    ],
)
def test_a_bad_edit_is_refused(decided, cli, flags, cause):
    status, text = cli("explain", decided.folder, 2, "--row", *flags)
    assert status == 2 and cause in text


def test_with_no_recourse_the_barrier_is_named(kinds, tmp_path, cli):
    stuck = {
        "constraints": {"no less debt": "debt >= old.debt"},
        "features": {"debt": LEVERS["debt"]},
    }
    audit = write_audit(kinds[0] / "audit.toml", kinds[1]["trees"] | stuck)
    run = run_audit(audit, out=tmp_path / "run", workers=1)
    freed = run.table("freed").filter(kind="constraint")["row"]
    others = run.table("outcomes").filter(
        ~pl.col("row").is_in(freed.implode()), status="infeasible"
    )
    for row, is_freed in ((freed[0], True), (others["row"][0], False)):
        assert (
            "the constraint “no less debt”" in explained(cli, run.folder, row)["barriers"]
        ) == is_freed


def test_a_32_bit_value_reads_as_written_and_an_unaudited_row_can_be_corrected(lender, cli):
    data = lender.data[:80].with_columns(
        pl.col("debt").cast(pl.Float32), pl.col("income").cast(str)
    )
    data = data.with_columns(
        data["income"].scatter(0, "much"),
        data["late"].scatter(0, None),
        data["region"].scatter(1, "x"),
    )
    lender.save(data)
    audit = lender.audit(population={"where": "region <> 'x'"}, groups={"columns": ["sex"]})
    ask = "explain", run_audit(audit, out=lender.folder / "run", workers=1).folder
    assert (
        f"Debt is 0.43, not {lender.data['debt'][2]}\n"
        in cli(*ask, "A000002", "--set", "debt=0.43")[1]
    )
    assert "correct late too" in cli(*ask, "A000000", "--set", "income=3000")[1]
    assert explained(cli, ask[1], "A000000", "--set", "income=3000", "--set", "late=")["prediction"]
    assert explained(cli, ask[1], "A000001", "--set", "region=north")["prediction"]
    assert explained(cli, ask[1], "A000002", "--set", "region=x")["status"] == "excluded"
    assert "Check its unit" in cli(*ask, "A000002", "--set", "debt=4300")[1]
