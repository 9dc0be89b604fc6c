from streams.options import Options


class SizingSettings(Options):
    pass


class ReplicaSettings(Options):
    pass


class ResourceSettings(Options):
    pass
