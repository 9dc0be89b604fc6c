"""Every setting. Each package defines its own section; this joins them."""

from streams.alerts.settings import AlertSettings
from streams.broker.settings import KafkaSettings, WorkerSettings
from streams.costs.settings import CostSettings
from streams.options import Options
from streams.placement.settings import EvictionSettings, NodeGroups, ScaleUpSettings
from streams.prices.settings import PriceSettings
from streams.sizing.settings import ReplicaSettings, ResourceSettings, SizingSettings
from streams.windows.settings import HistorySettings


class Settings(Options):
    history: HistorySettings = HistorySettings()
    sizing: SizingSettings = SizingSettings()
    replicas: ReplicaSettings = ReplicaSettings()
    resources: ResourceSettings = ResourceSettings()
    evictions: EvictionSettings = EvictionSettings()
    scale_ups: ScaleUpSettings = ScaleUpSettings()
    node_groups: NodeGroups = ()
    prices: PriceSettings = PriceSettings()
    costs: CostSettings = CostSettings()
    alerts: AlertSettings = AlertSettings()
    kafka: KafkaSettings = KafkaSettings()
    worker: WorkerSettings = WorkerSettings()
