"""`kubetide send`: files to the input topics."""

import sys
import time

from streams.cli.common import DEFAULT_PREFIX, Broker, Config, Files, Prefix, fail, run_with_kafka


def send(files: Files, broker: Broker, config: Config = None, prefix: Prefix = DEFAULT_PREFIX) -> None:
    """Produce files of samples and objects to Kafka."""
    from streams.broker import client, sending
    from streams.cli import config as settings_file
    from streams.decoding.batch import BadInputError
    from streams.sources import files as reader
    from streams.sources.outgoing import Outgoing
    from streams.units import counted

    kafka = client.Broker(broker, prefix, settings_file.load(config).kafka)
    outgoing = Outgoing(files, time.time())
    try:
        sent = run_with_kafka(sending.send(kafka, outgoing))
    except (reader.UnreadableError, BadInputError) as error:
        raise fail(str(error)) from None
    for topic, count in sorted(sent.items()):
        print(f"Sent {counted(count, 'record')} to {topic}.", file=sys.stderr)
    if outgoing.unreadable:
        first, more = outgoing.unreadable[0], len(outgoing.unreadable) - 1
        raise fail(f"not sent: {first}" + (f" (and {counted(more, 'more line')})" if more else ""))
    if not sent:
        print("The input was empty, so nothing was sent.", file=sys.stderr)
