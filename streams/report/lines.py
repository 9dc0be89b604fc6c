"""One line for each message of a stream."""

from datetime import UTC

from streams.events.alerts import Alert
from streams.events.base import Message
from streams.events.costs import Cost
from streams.events.placement import Eviction
from streams.events.rejected import Rejected
from streams.events.sizing import Replicas, Resources
from streams.report import words


def line(message: Message) -> str:
    """Plain text that is safe for a terminal: the time, type and cluster, then what the message says."""
    time = message.time.astimezone(UTC)
    return words.safe(f"{time:%Y-%m-%dT%H:%M:%SZ} {message.type:<9} {message.cluster} {_gist(message)}")


def withdrawal_line(key: str) -> str:
    return words.safe(f"withdrawn {key}")


def place(fault: Rejected) -> str:
    """A topic, partition and offset, or a file and line."""
    return ":".join(str(part) for part in (fault.topic, fault.partition, fault.offset) if part is not None)


def _gist(message: Message) -> str:
    match message:
        case Replicas(target=int(target)):
            count = words.change(str(message.current), str(target)) if message.current is not None else target
            live = f" (live target {message.live_target})" if message.live_target is not None else ""
            return f"{words.workload_name(message.workload)}: {count}{live}. {message.reason}"
        case Resources() if advised := [each for each in message.containers if each.target]:
            changes = "; ".join(
                f"{each.name} {words.cpu_change(each.current, each.target)}, "
                f"{words.memory_change(each.current, each.target)}"
                for each in advised
            )
            return f"{words.workload_name(message.workload)}: {changes}. {message.reason}"
        case Replicas() | Resources():
            return f"{words.workload_name(message.workload)}: {message.reason}"
        case Eviction():
            return f"{message.node}: {'blocked' if message.blocked_by else 'can go'}. {message.reason}"
        case Cost():
            amount = f"{message.amount:.4f} {message.currency}{'' if message.final else ' so far'}"
            return f"{message.scope} {message.name}: {amount} in the hour from {words.when(message.start)}"
        case Alert():
            return f"{message.name} {message.status} ({message.severity}): {message.reason}"
        case Rejected():
            return f"{place(message)}: {message.reason}"
    return message.reason
