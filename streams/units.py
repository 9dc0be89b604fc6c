"""Units of time and size, and amounts as people read them."""

MINUTE = 60
HOUR = 3600
DAY = 86_400
HOURS_PER_MONTH = 730

MIB = 2**20
GIB = 2**30


def cpu_text(millicores: float) -> str:
    return f"{millicores:.0f}m" if millicores < 1000 else f"{round(millicores / 1000, 2):g} CPU"


def memory_text(size_bytes: float) -> str:
    return f"{size_bytes / MIB:.0f}Mi" if size_bytes < GIB else f"{round(size_bytes / GIB, 2):g}Gi"


def duration_text(seconds: float) -> str:
    for unit, size, least in (("day", DAY, 2), ("hour", HOUR, 2), ("minute", MINUTE, 1)):
        if seconds >= least * size:
            return counted(int(seconds // size), unit)
    return counted(int(seconds), "second")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")
