"""A thread's page, in Chromium."""

from threading import Event

from playwright.sync_api import expect
from rig import READY, button, say
from scripted import call

from harness import PATIENCE, REVIEW, team
from threadle import Reply


def test_a_thread_is_started_and_followed_to_its_end_without_a_reload(page, client, serve):
    written = Event()

    def slow(turn):
        if turn.role == "writer":
            turn.stream("A lease is")
            written.wait(PATIENCE)
        return team(turn)

    serve(slow)
    client.add_workflow(REVIEW)
    page.reload()
    expect(page.get_by_text("No threads yet")).to_be_visible()
    button(page, "New thread").click()
    page.get_by_label("Task", exact=True).fill("Explain leases")
    page.get_by_label("Agent").fill("nobody")
    button(page, "Start").click()
    expect(page.locator("dialog .form-error")).to_contain_text("nobody")
    page.get_by_label("Agent").fill("team")
    button(page, "Start").click()

    expect(page.locator("#draft")).to_contain_text("A lease is")
    expect(page.locator(".node.working text")).to_have_text("writer")
    page.evaluate("window.isSamePage = true")
    page.locator("#composer textarea").fill("half a thought")
    written.set()
    expect(page.locator(".step h2")).to_have_text(["writer", "reviewer"])
    expect(page.locator(".heading .badge")).to_have_text("ended")
    expect(page.locator("#draft")).to_be_hidden()
    expect(page.locator(".edge.taken text")).to_contain_text(["new", "drafted", "approved"])
    expect(page.locator(".edge:not(.taken) text")).to_have_text(["rejected"])
    expect(page.locator("#status")).to_contain_text("Explain leases")
    expect(page.locator("#composer textarea")).to_have_value("half a thought")
    expect(page.locator("#composer textarea")).to_be_focused()
    assert page.evaluate("window.isSamePage")


def test_a_poke_shows_what_changed_and_a_step_can_be_asked_and_forked(page, client, serve):
    def reviser(turn):
        if turn.is_poke:
            return Reply({"$status": "approved"}, "read it twice")
        return team(turn)

    serve(reviser, on_question=lambda turn: "Because it was **short**.")
    thread = client.run(REVIEW, "Explain leases", agent="team")
    page.goto(f"/threads/{thread.id}")
    first, head = page.locator(".step").first, page.locator(".step").last
    expect(button(first, "Poke")).to_have_count(0)
    button(head, "Poke").click()
    page.keyboard.type("Read it again")
    page.keyboard.press("Enter")
    expect(head.locator(".diff ins")).to_have_text("twice")
    expect(page.locator(".step")).to_have_count(2)

    before = client.get(thread.id)
    page.evaluate("document.querySelector('.step [data-reveals]').focus()")
    page.keyboard.press("Enter")
    page.keyboard.type("Why?")
    page.keyboard.press("Enter")
    expect(first.locator(".answer .prose strong")).to_have_text("short")
    assert client.get(thread.id) == before

    button(first, "Fork").click()
    expect(page.locator(".heading")).to_contain_text("forked from step")
    expect(page.locator(".step h2")).to_have_text(["writer"])
    button(page, "Resume").click()
    expect(page.locator(".step h2")).to_have_text(["writer", "reviewer"])


def test_a_thread_is_stopped_resumed_with_a_message_and_cancelled(page, client, serve):
    def endless(turn):
        turn.stream("resumed" if "Hurry up" in turn.prompt else "begun")
        turn.wait_cancelled(PATIENCE)
        return team(turn)

    serve(endless)
    thread = client.run(REVIEW, "Explain leases", agent="team", detach=True)
    page.goto(f"/threads/{thread.id}")
    expect(page.locator("#draft")).to_contain_text("begun")
    say(page, "The reader knows Unix")
    expect(page.locator(".timeline .btw")).to_contain_text("The reader knows Unix")
    button(page, "Stop").click()
    expect(page.locator(".heading .badge")).to_have_text("idle")
    say(page, "Hurry up")
    expect(page.locator("#draft")).to_contain_text("resumed")
    page.on("dialog", lambda dialog: dialog.accept())
    button(page, "Cancel").click()
    expect(page.locator(".heading .badge")).to_have_text("cancelled")
    expect(page.locator(".timeline .btw")).to_have_count(1)


def test_a_thread_is_paused_after_its_step_and_a_long_step_is_read_whole(page, client, serve):
    def wordy(turn):
        paused.wait(PATIENCE)
        return Reply({"$status": "drafted"}, "word " * 11_000 + "<b>end</b>")

    paused = Event()
    serve(wordy)
    thread = client.run(REVIEW, "Explain leases", agent="team", detach=True)
    page.goto(f"/statuses/{thread.id}")
    button(page, "Pause").click()
    expect(page.locator("#toasts")).to_contain_text("It will pause")
    assert page.url.endswith(f"/threads/{thread.id}")
    button(page, "Dismiss").click()
    paused.set()
    expect(page.locator(".heading .badge")).to_have_text("idle")
    expect(page.locator(".step h2")).to_have_text(["writer"])
    page.get_by_role("link", name="Read all of it").click()
    expect(page.locator("pre.whole")).to_contain_text("<b>end</b>")


def test_on_a_phone_a_status_is_shown_refreshed_and_taken_over(page, client, model):
    model.on("", '{"$status": "ok", "goal": "Leases", "progress": "A draft exists"}')
    thread = client.run(REVIEW, "Explain leases", agent="rehearsal", until_role="reviewer")
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(f"/threads/{thread.id}")
    button(page, "Details").click()
    expect(page.locator(".step")).to_be_hidden()
    button(page, "Refresh").click()
    expect(page.locator("#status")).to_contain_text("A draft exists")
    button(page, "Take over").click()
    expect(page.locator(".said")).to_contain_text("A draft exists")


def test_a_step_shows_its_tool_calls_and_tokens_and_the_question_it_asked(page, client, model):
    model.on("Explain leases", call("ask_human", question="For whom?", options=["Experts"]))
    model.on("Experts", "---\n$status: drafted\n---\nA lease expires.")
    thread = client.run(REVIEW, "Explain leases", until_role="reviewer", detach=True)
    expect(page.locator(".group h2").first).to_have_text("Questions for you")
    button(page, "Experts").click()
    expect(page.locator("#questions")).to_have_count(0)

    page.goto(f"/threads/{thread.id}")
    expect(page.locator(".step")).to_contain_text("2.4k tokens in, 68 out")
    expect(page.locator(".question .settled")).to_contain_text("Experts")
    button(page, "1 tool call: ask_human").click()
    expect(page.locator(".step .tool summary")).to_contain_text("For whom?")


def test_a_long_thread_is_paged_back_to_its_task(page, client, serve):
    serve()
    thread = client.run(REVIEW, "Explain leases", agent="team", labels={"rounds": "13"})
    page.goto(f"/threads/{thread.id}")
    expect(page.locator(".step")).to_have_count(20)
    expect(page.locator(".step").last).to_be_in_viewport()
    page.get_by_text("Show what came earlier").click()
    expect(page.locator(".step")).to_have_count(6)
    expect(page.locator("#task")).to_contain_text("Explain leases")
    expect(page.locator(".step").first).to_contain_text("draft 1")


def test_a_page_says_when_it_is_cut_off_and_catches_up_after_a_restart(
    page, client, console, start, stopped_server
):
    thread = client.start(REVIEW, "Explain leases", agent="rehearsal")
    page.goto(f"/threads/{thread.id}")
    page.wait_for_selector(READY)
    console.process.kill()
    console.process.wait()
    expect(page.locator("#offline")).to_contain_text("cannot reach Threadle")

    address = console.url.removeprefix("http://")
    start(options=["--listen", stopped_server.address, "--http", address])
    client.execute(thread.id)
    expect(page.locator(".step h2")).to_have_text(["writer"])
    expect(page.locator("#offline")).to_be_hidden()
