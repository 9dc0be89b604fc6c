"""Arrays in msgpack, for records and checkpoints."""

import ast
from typing import Any, TypeVar, get_origin

import msgspec
import numpy as np
from numpy.lib import format as npy

T = TypeVar("T")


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


def pack(value: object) -> bytes:
    return msgspec.msgpack.encode(value, enc_hook=_encode)


def unpack(data: bytes | memoryview, shape: type[T]) -> T:
    return msgspec.msgpack.decode(data, type=shape, dec_hook=_decode)
