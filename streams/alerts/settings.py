from streams.options import Options


class AlertSettings(Options):
    pass
