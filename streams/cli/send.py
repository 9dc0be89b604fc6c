"""`kubetide send`: files to the input topics."""

import sys
import time

from streams.cli.common import DEFAULT_PREFIX, Broker, Config, Files, Prefix, fail, kafka, run_with_kafka


def send(files: Files, broker: Broker, config: Config = None, prefix: Prefix = DEFAULT_PREFIX) -> None:
    """Produce files of samples and objects to Kafka."""
    from streams.broker import sending
    from streams.decoding.batch import BadInputError
    from streams.sources import files as reader
    from streams.sources.outgoing import Outgoing
    from streams.units import counted

    outgoing = Outgoing(files, time.time())
    try:
        sent = run_with_kafka(sending.send(kafka(broker, prefix, config), outgoing))
    except (reader.UnreadableError, BadInputError) as error:
        raise fail(str(error)) from None
    if sent:
        places = " and ".join(f"{counted(count, 'record')} to {topic}" for topic, count in sorted(sent.items()))
        what = f"{counted(outgoing.samples, 'sample')} and {counted(outgoing.objects, 'object')}"
        print(f"Sent {what}, as {places}.", file=sys.stderr)
    if outgoing.invalid:
        print(f"The worker will reject {outgoing.invalid:,}. The first: {outgoing.first_reason}.", file=sys.stderr)
    if outgoing.unreadable:
        first, more = outgoing.unreadable[0], len(outgoing.unreadable) - 1
        raise fail(f"not sent: {first}" + (f" (and {counted(more, 'more line')})" if more else ""))
    if not sent:
        print("The input was empty, so nothing was sent.", file=sys.stderr)
