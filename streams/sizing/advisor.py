from streams.sizing.settings import ReplicaSettings, ResourceSettings, SizingSettings
from streams.view import Sections, View


class Sizing:
    def __init__(self, replicas: ReplicaSettings, resources: ResourceSettings, sizing: SizingSettings) -> None:
        pass

    def advise(self, view: View) -> Sections:
        return {}
