from streams.options import Options


class PriceSettings(Options):
    pass
