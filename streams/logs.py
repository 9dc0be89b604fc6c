"""The log: one line an event on standard error, in logfmt."""

import logging
import sys

import structlog

from streams.events.base import Amount, Message
from streams.events.sizing import Resources

log = structlog.get_logger()


def configure() -> None:
    """Libraries log only their errors, since kubetide reports what their warnings lead to."""
    stamps: list[structlog.typing.Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", key="time"),
        structlog.processors.format_exc_info,
    ]
    renderer = structlog.processors.LogfmtRenderer(key_order=["time", "level", "event"], bool_as_flag=False)
    structlog.configure(
        processors=[*stamps, renderer],
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
        logger_factory=lambda *_: structlog.WriteLogger(sys.stderr),
    )
    handler = logging.StreamHandler()
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(processor=renderer, foreign_pre_chain=stamps))
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)
    kafka_client = logging.getLogger("aiokafka")  # it logs each of its retries as an error
    kafka_client.propagate, kafka_client.handlers = False, [logging.NullHandler()]


def published(message: Message | None) -> None:
    """Logs request advice as the Vertical Pod Autoscaler's updater does, a line for each container."""
    if isinstance(message, Resources):
        workload = f"{message.workload.namespace}/{message.workload.kind}/{message.workload.name}"
        for container in message.containers:
            if container.target:
                line = f"{container.name}: {_half('target', container.target)}"
                line += f" {_half('uncappedTarget', container.uncapped_target or Amount())}"
                log.info(line, workload=workload, cluster=message.cluster)


def _half(name: str, amount: Amount) -> str:
    memory = f"{-(-amount.memory_bytes // 1000)}k " if amount.memory_bytes else ""
    return f"{name}: {memory}" + (f"{amount.cpu_millicores}m;" if amount.cpu_millicores else "")
