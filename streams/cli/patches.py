"""`kubetide patches`: the sizing advice as files for kubectl and kustomize."""

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streams.cli.common import DEFAULT_PREFIX, FAILED, USAGE, BrokerOrFiles, Config, Prefix, fail, kafka, run_with_kafka
from streams.units import counted

if TYPE_CHECKING:
    from streams.broker import client
    from streams.report.board import Board

_WANTED = "give what `analyze --json` or `tail --once --json` prints"


def patches(
    out: Annotated[Path, typer.Option(metavar="FOLDER", file_okay=False, help="A new or empty folder to write.")],
    files: Annotated[
        list[str] | None,
        typer.Argument(metavar="FILE", help="What `analyze --json` or `tail --json` printed; - is standard input."),
    ] = None,
    broker: BrokerOrFiles = None,
    config: Config = None,
    prefix: Prefix = DEFAULT_PREFIX,
    expired: Annotated[bool, typer.Option("--expired", help="Also write advice that is past its valid_until.")] = False,
) -> None:
    """Write the patches as files for kubectl and kustomize."""
    from streams.report import patch_files

    if out.is_dir() and any(out.iterdir()):
        raise fail(f"{out} is not empty, and older patches must not mix with these; name a new folder", USAGE)
    if files:
        board = _read_files(files)
    elif broker:
        board = run_with_kafka(_read_topics(kafka(broker, prefix, config)))
    else:
        raise fail("give a FILE of advice, or --broker", USAGE)
    folder = patch_files.folder(board.clusters.values(), 0 if expired else time.time())
    try:
        for name, text in folder.files.items():
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            (out / name).write_text(text, encoding="utf-8")
    except OSError as error:
        raise fail(f"cannot write {error.filename}: {error.strerror}") from None
    if folder.written:
        print(f"Wrote patches for {counted(folder.written, 'workload')} to {out}.", file=sys.stderr)
        print("Each cluster's folder is a kustomize component, and its apply.sh runs kubectl.", file=sys.stderr)
    left_out = {
        "whose advice has expired; --expired writes it anyway": folder.expired,
        "whose two messages are of different moments; read both again": folder.torn,
        "with a name that no Kubernetes object has": folder.unnameable,
    }
    if problems := [f"left out {counted(count, 'workload')} {why}" for why, count in left_out.items() if count]:
        raise fail("\n".join(problems), 0 if folder.written else FAILED)
    if not folder.written:
        print("No workload has a patch to apply.", file=sys.stderr)


def _read_files(names: list[str]) -> "Board":
    import orjson

    from streams.report.board import Board
    from streams.sources import files as reader

    board, line = Board(), None
    try:
        for name in names:
            for line, message in reader.messages(name):
                try:
                    if message["type"] in ("replicas", "resources"):
                        board.put(message["id"], None if message.get("withdrawn") else orjson.dumps(message))
                except (AttributeError, LookupError, TypeError, ValueError):
                    raise fail(f"{name}: line {line} is not advice; {_WANTED}") from None
    except reader.UnreadableError as error:
        raise fail(f"{error}\n{_WANTED}") from None
    if line is None:  # as when the command before it in a pipe has failed
        raise fail(f"the input is empty; {_WANTED}")
    return board


async def _read_topics(broker: "client.Broker") -> "Board":
    from streams.web import feed

    return await feed.read(broker, ("replicas", "resources"))
