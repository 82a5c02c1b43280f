"""A caseworker's job, in a real browser against the real command."""

import re
import subprocess

import httpx
import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

from audits import COMMAND
from browsing import cut_off
from lender import FEATURES, Lender, applicants
from recourse_engine import run_audit

MARKUP = "<img src=x onerror=\"document.title='run'\">"
expect.set_options(timeout=90_000)  # it only keeps a broken test from hanging


@pytest.fixture(scope="module")
def run(ebm, tmp_path_factory):
    data = applicants(400).with_columns(id=MARKUP + pl.col("id"))
    luck = np.random.default_rng(0).normal(0, 600, 400)
    data = data.with_columns(
        pl.col("region").replace("south", MARKUP), action=data["income"] + luck > 4000
    )
    lender = Lender(tmp_path_factory.mktemp("review"), ebm, data)
    audit = lender.audit(
        features=FEATURES | {"income": FEATURES["income"] | {"label": f"Pay {MARKUP}"}},
        population={"recorded": {"column": "action", "approved": [True]}},
        groups={"columns": ["sex", "region"], "factors": ["income", "debt"]},
    )
    return run_audit(audit, out=lender.folder / "run", workers=1)


@pytest.fixture(scope="module")
def address(run):
    def files():
        return {path: path.stat().st_mtime_ns for path in run.folder.rglob("*")}

    before, pipes = files(), {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([COMMAND, "review", run.folder], text=True, **pipes) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()
        out, errors = server.communicate()
    assert server.returncode == 0 and not out and len(errors.splitlines()) == 1
    assert files() == before


@pytest.fixture
def page(browser):
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda x: faults.extend([x.url] * ("//127.0.0.1:" not in x.url)))
    yield page
    assert not faults and not page.locator("img").count()


def settled(page):
    expect(page.locator("form.waiting")).to_have_count(0)
    return page.inner_text("#answer")


def person_with_two_ways(run):
    changes = run.table("changes").filter(pl.len().over("row") == 1, feature="income")
    found = run.table("outcomes").join(changes, "row").filter(recorded_approval=False)
    return found.sort("cost").row(3, named=True)


def test_a_request_without_the_key_gets_nothing(address):
    root, key, _ = address.rsplit("/", 2)
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+", root) and len(key) >= 32
    with httpx.Client(trust_env=False) as client:
        assert client.get(f"{address}person-0").status_code == 200
        answers = [
            client.get(f"{root}/{x}") for x in ("", "person-0", f"{key[:-1]}/person-0", "é/")
        ]
        answers.append(client.post(f"{root}/person-0/update"))
        answers.append(client.get(f"{address}person-0", headers={"Host": "page.invalid"}))
        assert client.get(f"{address}person-400").status_code == 404
    assert all(x.status_code == 403 and "A000" not in x.text for x in answers)


def test_a_caseworker_goes_from_search_to_letter(run, address, page):
    person = person_with_two_ways(run)
    page.goto(address)
    page.keyboard.type(person["id"])
    page.keyboard.press("Enter")
    page.get_by_role("link", name=person["id"]).press("Enter")
    expect(page.get_by_role("heading", name="Plan 2")).to_be_visible()
    assert f"to {person['new_number']:,.0f}" in settled(page) and "Declined" in settled(page)

    pay = page.get_by_role("group", name=f"Pay {MARKUP}")
    pay.get_by_label("To change it is").select_option("impossible")
    assert "Raise Pay" not in settled(page) and "Lower debt" in settled(page)
    page.get_by_label("Most changes").fill("two")
    expect(page.locator("#cap-error")).to_contain_text("not a number")
    assert "Raise Pay" not in settled(page)
    expect(page.get_by_role("button", name="Open the letter")).to_be_disabled()
    page.get_by_label("Most changes").fill("2")
    pay.get_by_label("To change it is").select_option("as usual")
    settled(page)

    page.get_by_label("Slide the value").press("End")
    expect(page.locator("#plot")).to_contain_text("This wins")
    for width in (375, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        assert cut_off(page) == []
    page.get_by_role("button", name="Keep this plan").press("Enter")
    expect(page.locator("#kept-plan")).to_contain_text("to 6,000")
    with page.expect_popup() as opened:
        page.get_by_role("button", name="Open the letter").press("Enter")
    letter = opened.value.inner_text("main")
    assert person["id"] in letter and "to 6,000" in letter and "Lower debt" not in letter
    with page.expect_download() as saved:
        page.get_by_role("button", name="Save it as a PDF").click()
    assert saved.value.path().read_bytes().startswith(b"%PDF")

    pay.get_by_label("At most").fill("5,000")
    expect(page.locator("#no-letter")).to_contain_text("no longer works")
    page.get_by_role("button", name="Drop it").click()
    page.locator("#value-0").fill("6000")
    expect(page.locator("#status")).to_contain_text("Approved by the model")


def test_filters_pairs_and_what_stands_in_the_way(run, address, page):
    page.goto(address)
    page.get_by_label("Status").select_option("Refused, with no way back")
    page.get_by_label("Region").select_option(label=MARKUP)
    page.get_by_role("button", name="Search").click()
    page.wait_for_url(re.compile("status="))
    stuck = run.table("outcomes").filter(status="infeasible", region=MARKUP)["id"]
    assert page.locator("tbody a").all_inner_texts() == stuck.to_list()[:25]
    page.locator("tbody a").first.click()
    expect(page.locator("#obstacles")).to_contain_text("The rule that late can't change")
    page.get_by_role("link", name="Matched pairs").click()
    page.get_by_role("link", name="Next pair").press("Enter")
    expect(page.locator("tbody a")).to_have_text(
        list(run.table("pairs")["id", "reference_id"].row(1))
    )
    page.goto(address)
    page.get_by_role("link", name="Next page").click()
    expect(page.locator("tbody a").first).to_contain_text("A000025")
