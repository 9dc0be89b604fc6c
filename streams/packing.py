"""The stored form of everything: msgpack with arrays, under zstd, in pieces that each start with a format version."""

import ast
import functools
from typing import Any, TypeVar, cast, get_origin

import cramjam
import msgspec
import numpy as np
from numpy.lib import format as npy

T = TypeVar("T")
Packed = tuple[bytes, ...]
"""The engine holds its older windows in this form, and the worker's table holds the very same bytes."""

FORMAT_VERSION = 1
PIECE_BYTES = 900_000
"""Fits one Kafka record under a broker's default limit."""


def _encode(array: np.ndarray[Any, Any]) -> tuple[str, tuple[int, ...], bytes]:
    """Each byte position goes together, since the high bytes of neighbours repeat and so compress."""
    planes = np.ascontiguousarray(array).reshape(-1).view(np.uint8).reshape(-1, array.itemsize).T
    return repr(npy.dtype_to_descr(array.dtype)), array.shape, planes.tobytes()


def _decode(wanted: type, packed: Any) -> np.ndarray[Any, Any]:
    if np.ndarray not in (wanted, get_origin(wanted)):
        raise NotImplementedError(wanted)
    description, shape, data = packed
    dtype = npy.descr_to_dtype(ast.literal_eval(description))
    planes = np.frombuffer(data, np.uint8).reshape(dtype.itemsize, -1)
    return planes.T.copy().reshape(-1).view(dtype).reshape(shape)


def pack(value: object) -> Packed:
    data = memoryview(cramjam.zstd.compress(msgspec.msgpack.encode(value, enc_hook=_encode), level=1))
    return tuple(bytes([FORMAT_VERSION]) + data[at : at + PIECE_BYTES] for at in range(0, len(data), PIECE_BYTES))


def unpack(packed: Packed, shape: type[T]) -> T:
    data = cramjam.zstd.decompress(b"".join(memoryview(piece)[1:] for piece in packed))
    return msgspec.msgpack.decode(memoryview(data), type=shape, dec_hook=_decode)


_recently_unpacked = functools.lru_cache(maxsize=3)(unpack)


def unpack_shared(packed: Packed, shape: type[T]) -> T:
    """The last few results are kept, so they are not to be changed."""
    return cast("T", _recently_unpacked(packed, cast("type", shape)))
