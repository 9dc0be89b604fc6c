"""Names and amounts as short text."""

from datetime import UTC, datetime

from streams.events.base import Amount, WorkloadRef
from streams.units import HOURS_PER_MONTH, cpu_text, memory_text


def safe(text: str) -> str:
    """Spells out control and direction characters, with which a name could rewrite the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def money(amount: float, currency: str, decimals: int) -> str:
    return f"${amount:,.{decimals}f}" if currency == "USD" else f"{amount:,.{decimals}f} {currency}"


def monthly(per_hour: float, currency: str) -> str:
    amount = per_hour * HOURS_PER_MONTH
    return money(amount, currency, 0 if amount >= 10 else 2)


def when(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def workload_name(workload: WorkloadRef) -> str:
    return f"{workload.namespace}/{workload.kind}/{workload.name}"


def change(current: str, target: str | None) -> str:
    return current if target in (None, current) else f"{current} -> {target}"


def cpu_change(current: Amount, target: Amount | None) -> str:
    now, wanted = current.cpu_millicores, target.cpu_millicores if target else None
    return change(cpu_text(now) if now else "none", cpu_text(wanted) if wanted else None)


def memory_change(current: Amount, target: Amount | None) -> str:
    now, wanted = current.memory_bytes, target.memory_bytes if target else None
    return change(memory_text(now) if now else "none", memory_text(wanted) if wanted else None)
