"""The console in Chromium. With $HANSE_SCREENSHOTS set to a folder, a picture of each page is left there."""

import os
import re
import shutil
from pathlib import Path

import pytest

from tests.cluster import Cluster
from tests.e2e.jobs import submit

pytestmark = pytest.mark.browser

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
QUIET = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--no-proxy-server"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
QUEUES = """
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: research}
spec: {deserved: {cpu: 1}, capability: {cpu: 3}}
"""


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("home"), "--approve", "manual", "--cpu", "8", "--memory", "16Gi")
    try:
        cluster.native("PUT", "tables/members/content", content="id,city\n1,a\n2,b\n3,c\n")
        cluster.native("PUT", "tables/customers/content", "bob", content="id,age,income\n2,30,1\n3,40,2\n4,50,3\n")
        yield cluster
    finally:
        cluster.close()


@pytest.fixture(scope="module")
def expect():
    from playwright.sync_api import expect

    expect.set_options(timeout=60_000)
    return expect


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    assert shutil.which("chromium"), "scripts/real/browser.sh installs Chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET, timeout=120_000)


@pytest.fixture
def page(browser, world):
    """No script may fail, no dialog may open, and nothing may be asked of another server."""
    context, faults = browser.new_context(viewport={"width": 1100, "height": 640}), []
    context.set_default_timeout(60_000)
    own = tuple(server["url"] + "/" for server in (world.client, *world.client["domains"].values()))
    page = context.new_page()
    page.on("pageerror", faults.append)
    page.on("dialog", lambda dialog: (dialog.type == "confirm" or faults.append(dialog.message), dialog.accept()))
    page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
    yield page
    context.close()
    assert not faults


def picture(page, name):
    if folder := os.environ.get("HANSE_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"), full_page=True)


def sign_in(page, world, role="admin", person="berta"):
    token = world.native("PUT", f"tokens/{person}", "bob", json={"role": role, "replace": True})["token"]
    page.goto(world.client["domains"]["bob"]["url"])
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")
    page.get_by_role("heading", name="Jobs").wait_for()


def go(page, name):
    """By keyboard, since the links move when the inbox's count comes or goes."""
    page.get_by_role("navigation", name="Pages").get_by_role("link", name=name).press("Enter")
    page.get_by_role("heading", name=name, level=1).wait_for()


def ask_for_psi(world, name, key="id"):
    tables = [
        {"domain": "alice", "table": "members", "keys": ["id"]},
        {"domain": "bob", "table": "customers", "keys": [key]},
    ]
    world.native("POST", "psi", json={"name": name, "tables": tables, "output": f"{name}-rows", "receivers": ["alice"]})


def test_bob_signs_in_approves_a_job_sees_it_finish_and_reads_why_another_failed(world, page, expect):
    ask_for_psi(world, "by-email", key="email")
    world.native("POST", "jobs/by-email/approve", "bob")
    page.goto(world.client["domains"]["bob"]["url"])
    page.get_by_label("Token").fill(world.client["domains"]["alice"]["token"])
    page.keyboard.press("Enter")
    expect(page.locator("form .error")).to_contain_text("not one of bob's")
    picture(page, "sign-in")
    sign_in(page, world)
    go(page, "Inbox")
    ask_for_psi(world, "overlap")  # it appears with no reload
    card = page.get_by_role("article", name="overlap")
    expect(card).to_contain_text("customers, matched on id")
    expect(card.locator(".chip")).to_have_text(["id", "age", "income"])
    expect(card).to_contain_text("alice gets table overlap-rows")
    expect(card).not_to_contain_text("bob gets")
    picture(page, "inbox")
    card.get_by_role("button", name="Approve").press("Enter")
    page.get_by_role("status").get_by_role("link", name="overlap").click()
    expect(page.locator("h1 + .badge")).to_have_text("Succeeded")
    assert world.http("GET", "/hanse/v1/tables/overlap-rows/content", "alice").text == "id,city\n2,b\n3,c\n"
    assert world.native("GET", "audit?subject=overlap&action=run.approve", "bob")["entries"][0]["who"] == "berta"
    go(page, "Jobs")
    expect(page.get_by_role("row", name="by-email")).to_contain_text("Failed")
    picture(page, "jobs")
    page.get_by_role("link", name="by-email").click()
    expect(page.get_by_role("region", name="Explanation")).to_contain_text('has no column "email"')
    picture(page, "job-failed")


def test_markup_in_a_name_a_reason_or_a_log_is_text(world, page, expect):
    world.native("PUT", "tables/odd/content", "bob", content=f"id,{MARKUP}\n1,2\n")
    submit(world, f"echo 'error: {MARKUP}' >&2; exit 1", "bob", name="odd")
    ask_for_psi(world, "odd-key", key=MARKUP)
    sign_in(page, world)
    expect(page.get_by_role("row", name="odd Failed")).to_contain_text(MARKUP)
    page.get_by_role("link", name="odd", exact=True).click()
    for part in ("Explanation", "Logs"):
        expect(page.get_by_role("region", name=part)).to_contain_text(MARKUP)
    expect(page.locator("main img")).to_have_count(0)
    go(page, "Inbox")
    card = page.get_by_role("article", name="odd-key")
    expect(card).to_contain_text(f"matched on {MARKUP}")
    card.get_by_label("Reason for rejecting").fill(MARKUP)
    card.get_by_role("button", name="Reject").click()
    assert MARKUP in world.reach("odd-key", "Rejected")["reason"]["message"]
    go(page, "Tables")
    expect(page.get_by_role("row", name="odd")).to_contain_text(MARKUP)
    picture(page, "tables")
    page.goto(f"{page.url.partition('#')[0]}#/job?name={MARKUP.replace('/', '')}")
    expect(page.get_by_role("heading", level=1)).to_contain_text("<img src=x")
    expect(page.locator("main img")).to_have_count(0)


def test_a_viewer_cannot_approve_and_is_signed_out_when_revoked(world, page, expect):
    ask_for_psi(world, "looked-at")
    sign_in(page, world, "viewer", "vera")
    go(page, "Inbox")
    expect(page.get_by_role("article", name="looked-at")).to_contain_text("Only an admin of bob")
    expect(page.locator("main button")).to_have_count(0)
    world.native("DELETE", "tokens/vera", "bob")
    expect(page.locator("form .error")).to_contain_text("revoked")
    world.native("POST", "jobs/looked-at/cancel")


def test_the_list_is_searched_and_paged_by_keyboard(world, page, expect):
    for number in range(55):
        submit(world, "true", "bob", name=f"many-{number}", suspended=True)
    sign_in(page, world)
    page.keyboard.press("/")
    page.keyboard.type("many-")
    expect(page.get_by_role("link", name="Older")).to_have_attribute("href", re.compile("search=many-&"))
    expect(page.locator("tbody tr")).to_have_count(50)
    page.get_by_role("link", name="Older").press("Enter")
    expect(page.locator("tbody a")).to_have_text([f"many-{number}" for number in range(4, -1, -1)])
    page.get_by_role("link", name="many-2").focus()
    world.native("POST", "jobs/many-3/cancel", "bob")
    expect(page.get_by_role("row", name="many-3")).to_contain_text("Cancelled")
    page.keyboard.press("Enter")  # the focus has outlasted the new drawing
    page.get_by_role("heading", name="many-2").wait_for()
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("h1 + .badge")).to_have_text("Cancelled")
    for number in range(55):
        world.native("DELETE", f"jobs/many-{number}", "bob")


def test_a_click_counts_though_the_list_changes_while_the_button_is_down(world, page):
    submit(world, "true", "bob", name="pressed", suspended=True)
    sign_in(page, world)
    page.get_by_role("link", name="pressed").hover()
    page.mouse.down()
    world.native("POST", "jobs/pressed/cancel", "bob")
    for _ in range(3):  # the second is asked for after the change, and the third once that was dealt with
        with page.expect_request(re.compile(r"/jobs\?limit=50$")):
            submit(world, "true", "bob", suspended=True)
    page.mouse.up()
    page.get_by_role("heading", name="pressed").wait_for()


def test_graphs_queues_nodes_and_the_dark_theme(world, page, expect):
    world.native("POST", "apply", "bob", content=QUEUES)
    for name in ("fit-1", "fit-2"):
        submit(world, "exec sleep 600", "bob", name=name, cpu=2, queue="research")
    steps = [{"name": "extract", "command": ["echo", "1,204 rows"]}]
    steps += [{"name": name, "command": ["sleep", "600"], "after": ["extract"]} for name in ("train", "score")]
    steps += [{"name": "report", "command": ["true"], "after": ["train", "score"]}]
    world.native("POST", "graph", "bob", json={"name": "nightly", "steps": steps})
    sign_in(page, world)
    page.get_by_label("Theme").select_option("dark")
    page.get_by_role("link", name="nightly").click()
    expect(page.get_by_role("img", name="report after train and score").locator(".busy")).to_have_count(2)
    expect(page.get_by_role("region", name="Logs")).to_contain_text("1,204 rows")
    picture(page, "job-graph-dark")
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 23, 28)")
    page.get_by_label("Theme").select_option("system")
    go(page, "Queues")
    expect(page.get_by_role("region", name="research")).to_contain_text(
        re.compile("2 of 3, 1 borrowed.*1 running, 1 waiting")
    )
    picture(page, "queues")
    go(page, "Nodes and links")
    expect(page.get_by_role("row", name="bob/node-1")).to_contain_text("Ready")
    picture(page, "nodes")
    for name in ("fit-2", "fit-1", "nightly"):
        world.native("POST", f"jobs/{name}/cancel", "bob")


def test_the_operator_follows_a_link_which_works_once(world, page, expect):
    name = submit(world, "true")
    link = world.hanse("console", "--hub").stdout.strip()
    page.goto(link)
    page.get_by_role("link", name=name, exact=True).click()
    expect(page.locator("main")).to_contain_text("Logs stay at each domain's site")
    go(page, "Nodes and links")
    expect(page.get_by_role("row", name="/node-1")).to_have_count(2)
    picture(page, "hub")
    page.get_by_role("button", name="Sign out").click()
    page.get_by_label("Token").wait_for()
    page.goto(link)
    expect(page.locator("form .error")).to_contain_text("the link was used")


def test_a_page_of_another_origin_cannot_act_for_someone_who_is_signed_in(world, page):
    ask_for_psi(world, "coveted")
    sign_in(page, world)
    target = f"{world.client['domains']['bob']['url']}/hanse/v1/jobs/coveted/approve"
    page.goto(f"{world.client['domains']['alice']['url']}/hanse/v1/health")
    with page.expect_response(target) as answer:
        page.evaluate(
            "url => { fetch(url, {method: 'POST', mode: 'no-cors', credentials: 'include'}).catch(() => {}) }", target
        )
    assert answer.value.status == 401
    assert world.job("coveted")["approvals"]["bob"] == "Pending"
    world.native("POST", "jobs/coveted/cancel")
