from streams.options import Options


class EvictionSettings(Options):
    pass


class ScaleUpSettings(Options):
    pass


class NodeGroupSettings(Options):
    pass
