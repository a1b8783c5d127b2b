"""A worker that prints each turn's id, and replies once it reads a line."""

import sys

from threadle import Reply, Worker


def hold(turn):
    print(turn.id, flush=True)
    sys.stdin.readline()
    return Reply({"$status": "drafted"}, "held")


Worker("team", hold, concurrency=2).run()
