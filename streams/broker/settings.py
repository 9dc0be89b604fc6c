from pathlib import Path
from typing import Literal, Self

from pydantic import Field, SecretStr, model_validator

from streams.options import Options


class KafkaSettings(Options):
    tls: bool = False
    """Encrypt, and verify the broker. A CA file, a certificate or SASL turns this on unless it is set to false."""
    ca_file: Path | None = None
    """The authorities to trust, in PEM, in place of the system's."""
    cert_file: Path | None = None
    """This client's certificate for mutual TLS, in PEM."""
    key_file: Path | None = None
    """The certificate's key, if it is not in `cert_file`."""
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] | None = None
    """How to log in. It needs `username` and `password`."""
    username: str | None = None
    """For SASL."""
    password: SecretStr | None = None
    """Best given as KUBETIDE_KAFKA__PASSWORD."""
    manage_topics: bool = True
    """Create missing topics and check the others. Turn it off for a broker that has no administration API."""
    partitions: int = Field(12, ge=1, le=1000)
    """For the topics that kubetide creates. No more workers than this get clusters."""
    topics: dict[str, str | None] = {}
    """Further input topics by full name, each with the cluster of the records that name none (or null)."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if len({self.sasl_mechanism is None, self.username is None, self.password is None}) > 1:
            raise ValueError("SASL needs all of `sasl_mechanism`, `username` and `password`")
        return self

    @property
    def encrypted(self) -> bool:
        implied = bool(self.ca_file or self.cert_file or self.sasl_mechanism)
        return self.tls if "tls" in self.model_fields_set else implied


class WorkerSettings(Options):
    sweep_seconds: float = Field(2, gt=0)
    """The least time between two sweeps of a cluster. A cluster whose sweeps are slow waits longer."""
    checkpoint_seconds: float = Field(30, gt=0)
    """The time between checkpoints. Where they are larger than the input between them, up to ten times this."""
    max_clusters: int = Field(1000, ge=1)
    """Clusters in one partition. Input for further ones is refused."""
    forget_cluster_days: float = Field(35, gt=0)
    """A cluster that sends nothing for this long, by the wall clock, is withdrawn and forgotten."""
    host: str = "127.0.0.1"
    """The address that `--port` listens on."""
