"""Gathers a workflow's files for the server, which reads none from its own disk.

No included file outside the workflow's folder is read, whatever links point there. Everything else
about the files is left for the server to judge, since its faults come with line numbers.
"""

import posixpath
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import yaml
from grpc import StatusCode

from ._errors import ThreadleError
from .v1.workflow_pb2 import SourceFile, WorkflowSource


def workflow_from_text(text: str) -> WorkflowSource:
    """A workflow that includes no files."""
    return WorkflowSource(files=[SourceFile(path="workflow.yaml", text=text)])


def workflow_from_file(path: str | Path) -> WorkflowSource:
    """Reads a workflow and every file that it includes."""
    main = Path(path)
    folder = main.parent.resolve()
    texts = {main.name: _read(main)}
    pending = [main.name]
    while pending:
        parent = pending.pop()
        for target in _includes(texts[parent]):
            name = posixpath.join(posixpath.dirname(parent), target.replace("\\", "/"))
            name = posixpath.normpath(name)
            if name in texts:
                continue
            file = (folder / name).resolve()
            if name.startswith(("/", "../")) or not file.is_relative_to(folder):
                raise _invalid(f"{parent} includes {target!r}, outside the workflow's folder")
            if file.is_file():
                texts[name] = _read(file)
                if name.lower().endswith((".yaml", ".yml", ".json")):
                    pending.append(name)
    return WorkflowSource(files=[SourceFile(path=name, text=text) for name, text in texts.items()])


def _includes(text: str) -> Iterator[str]:
    with suppress(yaml.YAMLError):
        for event in yaml.parse(text, yaml.BaseLoader) if "!include" in text else ():
            if isinstance(event, yaml.ScalarEvent) and event.tag == "!include":
                yield event.value


def _read(file: Path) -> str:
    try:
        # Line endings are kept, so that the workflow has the same hash from every client.
        return file.read_bytes().decode()
    except UnicodeDecodeError:
        raise _invalid(f"{file} is not UTF-8 text; save it as UTF-8") from None


def _invalid(message: str) -> ThreadleError:
    return ThreadleError(StatusCode.INVALID_ARGUMENT, message, "WORKFLOW_INVALID")
