"""`kubetide backtest`: how the advice would have fared on a history."""

import sys
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated

import typer

from streams.cli import progress
from streams.cli.common import USAGE, Config, Files, Json, fail
from streams.units import counted

_PICTURES = (".png", ".svg", ".pdf")


def backtest(
    files: Files,
    config: Config = None,
    json: Json = False,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also draw the result, as a .png, .svg or .pdf file.")
    ] = None,
    workload: Annotated[
        str, typer.Option(metavar="PATTERN", help="Score only namespace/Kind/name, in which * is anything.")
    ] = "*",
    warm_up: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="DAYS", help="Days to learn from before scoring. Unset: 7, or half of a short history."
        ),
    ] = None,
    hpa_utilization: Annotated[
        int, typer.Option(min=1, max=100, metavar="PERCENT", help="The compared HPA's CPU target.")
    ] = 50,
) -> None:
    """Score the advice on your own history. What ran, an HPA, Crane and VPA are shown beside it."""
    import orjson

    from streams.backtest import output, scores
    from streams.cli import config as settings_file
    from streams.cli import reading
    from streams.report import terminal

    if plot and (plot.suffix.lower() not in _PICTURES or not plot.parent.is_dir()):
        raise fail(f"--plot must name a {', '.join(_PICTURES)} file in a folder that exists", USAGE)
    settings = settings_file.load(config)
    recording, done, found = reading.read(files, settings), [0], []
    reading.mention_rejections(recording)

    def advance(samples: int) -> None:
        done[0] += samples

    with progress.bar("Replaying", lambda: done[0], sum(len(batch.samples or ()) for batch in recording.batches)):
        for batch in recording.batches:
            found += scores.score(batch, settings, scores.warm_up_days(batch, warm_up), hpa_utilization / 100, advance)
    if not found:
        raise fail(
            f"nothing to score: that takes over {counted(warm_up or 1, 'day')} of samples whose workload is known"
        )
    if not (found := [each for each in found if fnmatchcase(str(each.key), workload)]):
        raise fail("no workload with samples matches --workload; write it like shop/Deployment/cart", USAGE)
    if json:
        sys.stdout.buffer.writelines(orjson.dumps(line) + b"\n" for line in output.lines(found))
    else:
        terminal.show([output.table(found)])
    if plot:
        from streams.backtest.plot import save

        try:
            save(found, plot)
        except OSError as error:
            raise fail(f"cannot write the plot: {error.strerror}") from None
