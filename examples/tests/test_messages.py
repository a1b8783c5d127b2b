from harness import REVIEW, ROOT
from threadle import Reply

# It is run from an example's folder, where the SDK is installed.
REVIEWER = """
import { Worker } from "threadle";

async function review(turn) {
  const notes = await turn.mailbox.subscribe();
  const note = await notes.receive();
  note.acknowledge();
  await notes.close();
  const reply = await turn.mailbox.request("guest-python", note.message.payload);
  return { output: { $status: "approved" }, body: reply.payloadJson };
}

const onMessage = ({ sender, payload }) => ({ sender, doubled: payload * 2n });
await new Worker("guest-typescript", review, { onMessage }).run();
"""


def test_python_and_typescript_workers_ask_each_other_in_mid_thread(client, serve, spawn):
    def write(turn):
        reply = turn.mailbox.request("guest-typescript", 10**30 + 1).payload
        turn.mailbox.send(f"{turn.thread_id}/reviewer", reply["doubled"])
        return Reply({"$status": "drafted"}, reply["sender"])

    serve(write, "guest-python", on_message=lambda message: [message.sender, message.payload + 1])
    spawn("node", "--input-type=module", "-e", REVIEWER, cwd=ROOT / "examples/three-languages")
    thread = client.run(REVIEW, "go", agent="guest-python", until_role="reviewer")
    thread = client.execute(thread.id, agent="guest-typescript")

    assert thread.state == "ended"
    assert [step.body for step in client.steps(thread.id)] == [
        f'["{thread.id}/reviewer",{2 * 10**30 + 3}]',
        f"{thread.id}/writer",
    ]
