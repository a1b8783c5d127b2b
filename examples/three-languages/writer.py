"""The writer: an article's first paragraph, cut to the reviewer's limit if it has set one."""

import textwrap
from pathlib import Path

from threadle import Reply, Turn, Worker


def write(turn: Turn) -> Reply:
    paragraph = Path(turn.cwd, "article.txt").read_text("utf-8-sig").split("\n\n")[0]
    text = textwrap.shorten(paragraph, turn.previous_output.get("limit", len(paragraph)))
    return Reply({"$status": "drafted", "text": text}, text)


Worker("writer", write).run()
