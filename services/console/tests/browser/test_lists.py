"""The overview, plans, the bus and the agents, in Chromium."""

from threading import Event

from playwright.sync_api import expect
from rig import READER, READY, button

from harness import PATIENCE, REVIEW, until
from threadle import PermanentError, Reply, workflow_from_text

PLAN = """
name: release
adaptive: { enabled: true, approve: true, reflection_agent: team }
tasks:
  notes: { candidates: [team, rival], prompt: Write the notes. }
  announce: { agent: team, prompt: "Announce {{ tasks.notes }}" }
"""


def test_the_overview_puts_what_needs_a_human_first_and_filters_as_you_type(page, client):
    client.run(REVIEW, "Stuck on leases", agent="rehearsal", max_steps=1)
    client.run(REVIEW, "Done with locks", agent="rehearsal")
    client.start(REVIEW, "Yet to explain fsync")
    titles = page.locator(".row-title")
    expect(titles).to_have_text(["Stuck on leases", "Yet to explain fsync", "Done with locks"])
    expect(page.locator(".group h2")).to_have_text(["Needs you", "In progress", "Finished"])

    page.keyboard.press("/")
    page.keyboard.type("FSYNC")
    expect(titles).to_have_text(["Yet to explain fsync"])
    page.get_by_label("Finished").check()
    expect(page.get_by_text("Nothing matches")).to_be_visible()
    page.get_by_label("Search").fill("")
    expect(titles).to_have_text(["Done with locks"])
    page.reload()
    expect(page.get_by_label("Finished")).to_be_checked()
    expect(titles).to_have_text(["Done with locks"])


def test_the_workflow_that_the_form_offers_runs_as_it_is(page):
    button(page, "New thread").click()
    button(page, "Cancel").click()
    expect(page.locator("dialog")).to_be_hidden()
    button(page, "New thread").click()
    page.get_by_label("Task", exact=True).fill("Say hello")
    page.get_by_label("Agent").fill("rehearsal")
    button(page, "Start").click()
    expect(page.locator(".heading .badge")).to_have_text("ended")


def test_a_plan_shows_its_graph_bids_and_reflection_as_it_goes(page, client, serve):
    written = Event()

    def play(turn):
        match turn.role:
            case "bidder":
                confidence = 0.9 if turn.agent == "rival" else 0.4
                return Reply({"$status": "bid", "confidence": confidence, "reason": "I can."})
            case "reflector":
                cause = {"root_cause": "No audience", "suggested_fix": "Name one"}
                return Reply({"$status": "done", "failure_type": "input_error", **cause})
            case "replanner":
                tasks = [{"name": "announce", "prompt": "Tell users {{ tasks.notes }}"}]
                return Reply({"$status": "done", "tasks": tasks})
            case "announce" if "users" not in turn.prompt:
                raise PermanentError("to whom?")
        written.wait(PATIENCE)
        return "Version 2 is out."

    serve(play, ["team", "rival"])
    client.start_plan(workflow_from_text(PLAN), "Ship version 2")
    page.goto("/plans")
    page.get_by_role("link", name="Ship version 2").click()
    expect(page.locator(".node .detail")).to_contain_text(["running · rival", "waiting"])
    expect(page.locator("#bids tr", has_text="awarded")).to_contain_text("90%")
    written.set()
    expect(page.locator("#reflections")).to_contain_text("No audience")
    button(page, "yes").click()
    expect(page.locator("#result")).to_contain_text("Version 2 is out.")
    expect(page.locator(".node.good")).to_have_count(2)


def test_a_failed_plan_is_resumed_and_cancelled(page, client, serve):
    def play(turn):
        if not mended.is_set():
            raise PermanentError("not yet")
        turn.wait_cancelled(PATIENCE)
        return "Too late."

    mended = Event()
    serve(play)
    plan = client.start_plan(workflow_from_text("name: p\ntasks: {a: {agent: team, prompt: Go.}}"))
    page.goto(f"/plans/{plan.id}")
    expect(page.locator(".heading .badge")).to_have_text("failed")
    mended.set()
    button(page, "Resume").click()
    expect(page.locator(".heading .badge")).to_have_text("running")
    page.on("dialog", lambda dialog: dialog.accept())
    button(page, "Cancel").click()
    expect(page.locator(".heading .badge")).to_have_text("cancelled")


def test_a_dead_letter_is_replayed(page, client):
    page.goto("/bus")
    expect(page.get_by_text("Every mailbox is empty")).to_be_visible()
    client.mailbox("writer").send("reviewer", {"draft": 1})
    reviewer = client.mailbox("reviewer")
    with reviewer.subscribe() as deliveries:
        deliveries.receive(PATIENCE).refuse("cannot parse it")
        until(lambda: list(reviewer.dead_letters()))
    numbers = page.locator("#mailboxes td")
    expect(numbers).to_have_text(["0", "0", "1"])
    expect(page.locator("#dead")).to_contain_text("cannot parse it")
    button(page, "Replay").click()
    expect(numbers).to_have_text(["1", "0", "0"])


def test_a_worker_shows_when_it_connects(page, serve):
    page.goto("/agents")
    row = page.locator(".row", has_text="rival")
    expect(row).to_contain_text("no worker connected")
    serve(agents="rival")
    expect(row).to_contain_text("1 worker connected")


def test_signing_in_with_a_token_leads_back_to_the_page_that_was_wanted(page):
    button(page, "Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    page.goto("/plans")
    page.get_by_label("Token").fill("wrong")
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_role("alert")).to_contain_text("token")
    page.get_by_label("Token").fill(f" {READER} ")
    page.keyboard.press("Enter")
    expect(page.get_by_text("No plans yet")).to_be_visible()
    page.goto("/threads/0000000000")
    expect(page.get_by_role("heading")).to_have_text("404 Not Found")


def test_no_page_is_wider_than_a_phone(page, client):
    long = "Unbroken" * 30
    thread = client.run(REVIEW, long, agent="rehearsal")
    chat = client.create_session(agent="rehearsal")
    client.chat(chat.id, long)
    plan = client.start_plan(workflow_from_text(PLAN), long, agent="rehearsal")
    client.mailbox("writer").send("reviewer", long)
    page.set_viewport_size({"width": 360, "height": 740})
    lists = ["/", "/chats", "/supervisor", "/plans", "/bus", "/agents"]
    for path in [*lists, f"/threads/{thread.id}", f"/chats/{chat.id}", f"/plans/{plan.id}"]:
        page.goto(path)
        page.wait_for_selector(READY)
        too_wide = page.locator("html, main, nav, .scroller, .panel").evaluate_all(
            "(all) => all.filter((it) => it.scrollWidth > it.clientWidth).map((it) => it.tagName)"
        )
        assert too_wide == [], path
