"""The buyer: it shares how many it wants, and needs the seller's price to finish."""

from threadle import Reply, Turn, Worker

COUNT = 12


def order(turn: Turn) -> Reply:
    turn.mailbox.send("plans", {"count": COUNT}, topic="task.progress")
    quote = turn.mailbox.request("plans", {"task": "quote"}, topic="task.ask", timeout=300).payload
    total = COUNT * quote["shared"]["price"]
    return Reply({"$status": "done"}, f"Ordered {COUNT} for {total}.")


Worker("buyer", order).run()
