"""The stored form of everything: msgpack with arrays, under zstd, in pieces that each start with a format version."""

import ast
import functools
from collections.abc import Iterator
from typing import Any, TypeVar, cast, get_origin

import cramjam
import msgspec
import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

T = TypeVar("T")
Packed = tuple[bytes, ...]
"""The engine holds its older windows in this form, and the worker's table holds the very same bytes."""

FORMAT_VERSION = 1
PIECE_BYTES = 900_000
"""Fits one Kafka record under a broker's default limit."""
# An array is compressed in blocks that fit the processor's cache, so no whole copy of it is ever made.
_BLOCK_BYTES = 2**19


def _blocks(array: np.ndarray[Any, Any]) -> Iterator[NDArray[np.uint8]]:
    """Views [item, byte] of a contiguous array."""
    items, step = array.reshape(-1).view(np.uint8).reshape(-1, array.itemsize), _BLOCK_BYTES // array.itemsize
    return (items[at : at + step] for at in range(0, len(items), step))


def _encode(array: np.ndarray[Any, Any]) -> tuple[str, tuple[int, ...], list[memoryview]]:
    """Each byte position goes together, since the high bytes of neighbours repeat and so compress."""
    blocks = [_compressed(block.T.tobytes()) for block in _blocks(np.ascontiguousarray(array))]
    return repr(npy.dtype_to_descr(array.dtype)), array.shape, blocks


def _decode(wanted: type, packed: Any) -> np.ndarray[Any, Any]:
    if np.ndarray not in (wanted, get_origin(wanted)):
        raise NotImplementedError(wanted)
    description, shape, blocks = packed
    array = np.empty(shape, npy.descr_to_dtype(ast.literal_eval(description)))
    for block, data in zip(_blocks(array), blocks, strict=True):
        planes = np.frombuffer(memoryview(cramjam.zstd.decompress(data, output_len=block.size)), np.uint8)
        for position, plane in enumerate(planes.reshape(array.itemsize, -1)):  # far faster than a transposition
            block[:, position] = plane
    return array


def _compressed(data: bytes) -> memoryview:
    return memoryview(cramjam.zstd.compress(data, level=1))


def pack(value: object) -> Packed:
    data = _compressed(msgspec.msgpack.encode(value, enc_hook=_encode))
    return tuple(bytes([FORMAT_VERSION]) + data[at : at + PIECE_BYTES] for at in range(0, len(data), PIECE_BYTES))


def unpack(packed: Packed, shape: type[T]) -> T:
    data = cramjam.zstd.decompress(b"".join(memoryview(piece)[1:] for piece in packed))
    return msgspec.msgpack.decode(memoryview(data), type=shape, dec_hook=_decode)


_recently_unpacked = functools.lru_cache(maxsize=3)(unpack)


def unpack_shared(packed: Packed, shape: type[T]) -> T:
    """The last few results are kept, so they are not to be changed."""
    return cast("T", _recently_unpacked(packed, cast("type", shape)))
