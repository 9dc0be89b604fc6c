"""The ingest job on Quix Streams: python quix.py BROKER TOPIC. It prints the number of samples done."""

import array
import math
import sys
import threading
import time

from quixstreams import Application

BUCKETS, MINUTES = 176, 60
done = 0


def rows(message):
    if not isinstance(message["pod"], list):
        return [message]
    names = [name for name, column in message.items() if isinstance(column, list)]
    return [message | dict(zip(names, row, strict=True)) for row in zip(*map(message.get, names), strict=True)]


def bucket(widths):
    return min(int(math.log1p(widths * 0.05) / math.log(1.05)), BUCKETS - 1)


def add(row, state):
    """Two decaying histograms and an hour of one-minute sums for each series."""
    global done
    window = array.array("f", state.get_bytes("window") or bytes(8 * (BUCKETS + MINUTES)))
    weight, minute = 2 ** (row["time"] % 864_000 / 86_400), 2 * BUCKETS + 2 * int(row["time"] / 60 % MINUTES)
    window[bucket(row["cpu"] / 0.01)] += weight
    window[BUCKETS + bucket(row["memory"] / 1e7)] += weight
    window[minute] += row["cpu"]
    window[minute + 1] += row["memory"]
    state.set_bytes("window", window.tobytes())
    done += 1


def report():
    while True:
        print(done, flush=True)
        time.sleep(0.2)


def main(broker, topic):
    app = Application(broker, consumer_group=f"{topic}-quix", auto_offset_reset="earliest", loglevel="ERROR")
    samples = app.dataframe(app.topic(topic)).apply(rows, expand=True)
    samples = samples.filter(lambda row: row["cpu"] >= 0 and row["memory"] >= 0 and row["time"] > 0)
    by_series = samples.group_by(lambda row: f"{row['namespace']}/{row['workload']}/{row['container']}", name="series")
    by_series.update(add, stateful=True)
    threading.Thread(target=report, daemon=True).start()
    app.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
