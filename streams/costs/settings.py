from streams.options import Options


class CostSettings(Options):
    pass
