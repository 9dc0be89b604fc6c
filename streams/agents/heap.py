"""Gives freed memory back to the system."""

import asyncio
import ctypes

# Sooner, and each sweep would have to fault its working memory in again.
_TRIM_SECONDS = 30


async def keep_trimmed() -> None:
    """glibc holds on to what sweeps and checkpoints free: hundreds of MiB for the largest cluster."""
    while trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        await asyncio.sleep(_TRIM_SECONDS)
        trim(0)
