"""Every setting. Each package defines its own section; this joins them."""

from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from streams.alerts.settings import AlertSettings
from streams.broker.settings import KafkaSettings, WorkerSettings
from streams.costs.settings import CostSettings
from streams.placement.settings import EvictionSettings, NodeGroupSettings, ScaleUpSettings
from streams.prices.settings import PriceSettings
from streams.sizing.settings import ReplicaSettings, ResourceSettings, SizingSettings
from streams.windows.settings import HistorySettings


class Settings(BaseSettings):
    """A variable such as KUBETIDE_REPLICAS__STRATEGY overrides the file."""

    model_config = SettingsConfigDict(
        env_prefix="KUBETIDE_", env_nested_delimiter="__", extra="forbid", frozen=True, hide_input_in_errors=True
    )

    history: HistorySettings = HistorySettings()
    sizing: SizingSettings = SizingSettings()
    replicas: ReplicaSettings = ReplicaSettings()
    resources: ResourceSettings = ResourceSettings()
    evictions: EvictionSettings = EvictionSettings()
    scale_ups: ScaleUpSettings = ScaleUpSettings()
    node_groups: tuple[NodeGroupSettings, ...] = ()
    prices: PriceSettings = PriceSettings()
    costs: CostSettings = CostSettings()
    alerts: AlertSettings = AlertSettings()
    kafka: KafkaSettings = KafkaSettings()
    worker: WorkerSettings = WorkerSettings()

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings
