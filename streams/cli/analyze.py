"""`kubetide analyze`: the engine on files, with no broker."""

import itertools
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from streams.cli import progress
from streams.cli.common import Config, Files, Json
from streams.cli.saving import Html, save_page
from streams.units import counted

if TYPE_CHECKING:
    from streams.engine.ledger import Publication
    from streams.engine.replay import Replay
    from streams.report.board import Board


def analyze(
    files: Files,
    config: Config = None,
    json: Json = False,
    every: Annotated[bool, typer.Option("--all", help="Print every message in order, not just the latest.")] = False,
    placements: Annotated[
        bool, typer.Option("--placements", help="With --json, say where each pending pod would go.")
    ] = False,
    html: Html = None,
) -> None:
    """Advise on files of samples and objects, with no broker."""
    from streams import logs
    from streams.cli import config as settings_file
    from streams.cli.reading import read
    from streams.engine.replay import Replay
    from streams.report.board import Board

    settings = settings_file.load(config)
    logs.configure()
    replay, board = Replay(read(files, settings), settings, placements), Board()
    published = _noted(replay.publications(True) if every else _latest(replay), board if html else None)
    if json or every:
        for item in published:
            _print(item, json)
    else:
        from streams.report import show

        show(item.message for item in published if item.message)
    sys.stdout.flush()
    if (losses := _losses(replay)) or not json:
        print(*([] if json else ["", _used(replay)]), *losses, sep="\n", file=sys.stderr)
    if html:
        save_page(board, html)


def _noted(published: Iterable["Publication"], page: "Board | None") -> Iterator["Publication"]:
    from streams import logs

    for item in published:
        logs.published(item.message)
        if page:
            page.put(item.id, item.value)
        yield item


def _latest(replay: "Replay") -> Iterable["Publication"]:
    """The bar ends at the first advice, which follows the rejections, so that it mixes with no output."""
    published = replay.publications(every_minute=False)
    events = sum(len(batch.samples or ()) + len(batch.sightings) for batch in replay.recording.batches)
    # The last sweep, which reports nothing until it ends, is given a third of the bar.
    with progress.bar("Working out the advice", lambda: sum(list(replay.outcomes.values())), events * 1.5):
        return itertools.chain(list(itertools.islice(published, len(replay.recording.faults) + 1)), published)


def _print(item: "Publication", as_json: bool) -> None:
    from streams import report
    from streams.events.base import withdrawal

    if as_json:
        sys.stdout.buffer.write((item.value or withdrawal(item.id, item.time)) + b"\n")
    else:
        print(report.line(item.message) if item.message else report.withdrawal_line(item.id))


def _used(replay: "Replay") -> str:
    samples, objects = (replay.outcomes[kind, "used"] for kind in ("sample", "object"))
    text = f"Used {counted(samples, 'sample')} and {counted(objects, 'object')}."
    if skipped := replay.recording.skipped:
        text += f" Skipped {skipped:,} that advice has no use for."
    if objects and not samples:
        text += "\nReplica counts and requests need a day or more of usage; see `kubetide backfill`."
    if not (replay.recording.batches or replay.recording.faults or skipped):
        return "The input was empty."
    return text


def _losses(replay: "Replay") -> list[str]:
    outcomes = replay.outcomes
    lost = {
        "Rejected {}; the `rejected` messages say why.": sum(fault.lost for fault in replay.recording.faults),
        "Left out {} from before the history; `history.days` sets its length.": outcomes["sample", "too_late"],
        "Refused {} past `history.max_containers`.": outcomes["sample", "over_limit"],
        "Refused {} past `history.max_objects`.": outcomes["object", "over_limit"],
    }
    return [text.format(counted(count, "record")) for text, count in lost.items() if count]
