"""Connections to Kafka, secured as the settings say, and its failures in one clear line."""

import contextlib
import logging
import ssl
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, errors
from aiokafka.admin import AIOKafkaAdminClient

from streams.broker.settings import KafkaSettings

MAX_VALUE_BYTES = 900_000
"""Leaves room for the key and the headers under a broker's default limit."""
REQUEST_SECONDS = 20


class BrokerError(Exception):
    """The text is for the user."""


class UnreachableError(BrokerError):
    """Trying again later may help."""


@dataclass(frozen=True)
class Broker:
    servers: str
    prefix: str
    settings: KafkaSettings

    def topic(self, name: str) -> str:
        return f"{self.prefix}.{name}"

    @cached_property
    def addresses(self) -> list[str]:
        return [server.strip().rpartition("://")[2] for server in self.servers.split(",")]

    @cached_property
    def tls(self) -> ssl.SSLContext | None:
        if not self.settings.encrypted:
            return None
        try:
            context = ssl.create_default_context(cafile=self.settings.ca_file)
            if self.settings.cert_file:
                context.load_cert_chain(self.settings.cert_file, self.settings.key_file, password="")
        except OSError as error:
            raise BrokerError(f"cannot load `kafka.ca_file`, `cert_file` or `key_file`: {error.strerror}") from None
        return context

    @property
    def _options(self) -> dict[str, Any]:
        settings = self.settings
        protocol = ("SASL_" if settings.sasl_mechanism else "") + ("SSL" if self.tls else "PLAINTEXT")
        return {
            "bootstrap_servers": self.addresses,
            "client_id": "kubetide",
            "request_timeout_ms": REQUEST_SECONDS * 1000,
            "security_protocol": protocol,
            "ssl_context": self.tls,
            "sasl_mechanism": settings.sasl_mechanism or "PLAIN",
            "sasl_plain_username": settings.username,
            "sasl_plain_password": settings.password and settings.password.get_secret_value(),
        }

    def producer(self) -> contextlib.AbstractAsyncContextManager[AIOKafkaProducer]:
        return self._started(
            AIOKafkaProducer(**self._options, acks="all", compression_type="snappy", max_batch_size=2**18)
        )

    def consumer(self, **options: Any) -> contextlib.AbstractAsyncContextManager[AIOKafkaConsumer]:
        defaults = {"enable_auto_commit": False, "auto_offset_reset": "earliest", "isolation_level": "read_committed"}
        return self._started(AIOKafkaConsumer(**self._options, **defaults | options))

    def admin(self) -> contextlib.AbstractAsyncContextManager[AIOKafkaAdminClient]:
        return self._started(AIOKafkaAdminClient(**self._options))

    @contextlib.asynccontextmanager
    async def _started(self, client: Any) -> AsyncIterator[Any]:
        try:
            with self._connecting():
                await client.start()
            yield client
        except (errors.TopicAuthorizationFailedError, errors.GroupAuthorizationFailedError) as error:
            raise BrokerError(f"Kafka at {self.servers} denies access: {error}") from error
        except errors.KafkaError as error:
            raise UnreachableError(f"Kafka at {self.servers}: {error}") from error
        finally:
            await (client.close() if isinstance(client, AIOKafkaAdminClient) else client.stop())

    @contextlib.contextmanager
    def _connecting(self) -> Iterator[None]:
        """aiokafka logs why a first connection failed, and raises only that it did."""
        causes, logger = _Causes(), logging.getLogger("aiokafka")
        logger.addFilter(causes)
        try:
            yield
        except errors.KafkaConnectionError:
            if isinstance(causes.last, errors.BrokerResponseError):
                advice = "check `kafka.sasl_mechanism`, `username` and `password`"
                raise BrokerError(f"Kafka at {self.servers} refused the login; {advice}") from None
            hint = "it hung up or did not answer; check the address, and the TLS and SASL settings under `kafka`"
            if isinstance(causes.last, ConnectionRefusedError):
                hint = "connection refused"
            elif isinstance(causes.last, OSError) and str(causes.last):
                hint = str(causes.last)
            raise UnreachableError(f"cannot reach Kafka at {self.servers}: {hint}") from None
        except ValueError:
            raise BrokerError(f"cannot use the broker address {self.servers!r}; write it as host:port") from None
        finally:
            logger.removeFilter(causes)


class _Causes(logging.Filter):
    last: Exception | None = None

    def filter(self, record: logging.LogRecord) -> bool:
        if isinstance(record.args, tuple) and record.args and isinstance(cause := record.args[-1], Exception):
            self.last = cause
        return False
