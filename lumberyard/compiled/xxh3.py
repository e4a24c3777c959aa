"""The xxHash functions of a page's checksum, for kernels. They follow xxHash's specification.

The `xxhash` library writes the checksums, and is the oracle for these. Here they run without Python and on the widest
vectors that the processor has, which makes the first reading of a page several times cheaper.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from lumberyard._util.arrays import Bytes
from lumberyard.compiled.jit import helper, routine
from lumberyard.compiled.vectors import Vector, VectorType, address, instruction, lane, load, prefetch, shuffle

MIN_BYTES = 241  # XXH3 has other algorithms for shorter inputs

_SECRET = np.frombuffer(
    bytes.fromhex(
        "b8fe6c3923a44bbe7c01812cf721ad1cded46de9839097db7240a4a4b7b3671fcb79e64eccc0e578825ad07dccff7221"
        "b8084674f743248ee03590e6813a264c3c2852bb91c300cb88d0658b1b532ea371644897a20df94e3819ef46a9deacd8"
        "a8fa763fe39c343ff9dcbbc7c70b4f1d8a51e04bcdb45931c89f7ec9d9787364eac5ac8334d3ebc3c581a0fffa1363eb"
        "170ddd51b7f0da49d316552629d4689e2b16be587d47a1fc8ff8b8d17ad031ce45cb3a8f95160428afd7fbcabb4b407e"
    ),
    "<u8",
).copy()
_SIGNS = np.resize([1, -1], len(_SECRET)).astype(np.uint64)  # the seed is added to every other word of the secret
_P32 = (0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D, 0x27D4EB2F, 0x165667B1)
_P64 = (0x9E3779B185EBCA87, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9, 0x85EBCA77C2B2AE63, 0x27D4EB2F165667C5)
_FIRST_SUMS = np.array([_P32[2], *_P64[:4], _P32[1], _P64[4], _P32[0]], np.uint64)
_LENGTH_FACTOR = np.uint64(_P64[0])
_AVALANCHE = np.uint64(0x165667919E3779F9)
_WORDS = 8
_STRIPE = 64  # bytes
_BLOCK = 16 * _STRIPE
_LOW_HALF = 0xFFFFFFFF


@routine
def xxh3_64(data: Bytes, start: int, stop: int, seed: np.uint64) -> np.uint64:
    """Return the XXH3-64 of `data[start:stop]`, which must have at least `MIN_BYTES`."""
    sums = load(_FIRST_SUMS, 0, _WORDS)
    at = start
    while at + _BLOCK < stop:
        for stripe in range(_BLOCK // _STRIPE):
            prefetch(data, at + 2 * _BLOCK + stripe * _STRIPE)
            sums += _mixed(_words(data, at + stripe * _STRIPE), _key(stripe, seed))
        sums = (sums ^ _shifted(sums, 47) ^ _key(16, seed)) * _P32[0]
        at += _BLOCK
    for stripe in range((stop - 1 - at) // _STRIPE):
        sums += _mixed(_words(data, at + stripe * _STRIPE), _key(stripe, seed))
    sums += _mixed(_words(data, stop - _STRIPE), _unaligned_key(121, seed))

    sums = sums ^ _unaligned_key(11, seed)
    digest = np.uint64(stop - start) * _LENGTH_FACTOR
    for word in range(0, _WORDS, 2):
        digest += _folded_product(lane(sums, word), lane(sums, word + 1))
    digest = (digest ^ digest >> np.uint64(37)) * _AVALANCHE
    return digest ^ digest >> np.uint64(32)


@helper
def xxh32(data: Bytes, start: int, stop: int) -> int:
    """Return the XXH32 of `data[start:stop]`, with a seed of 0. Its size must be a multiple of 16."""
    digest = stop - start
    first_sums = (_P32[0] + _P32[1], _P32[1], 0, -_P32[0])
    for word, turn in enumerate((1, 7, 12, 18)):
        summed = first_sums[word]
        for at in range(start + 4 * word, stop, 16):
            value = 0
            for byte in range(4):
                value |= data[at + byte] << 8 * byte
            summed = _rotated(summed + value * _P32[1], 13) * _P32[0]
        digest += _rotated(summed, turn)
    digest &= _LOW_HALF
    digest = (digest ^ digest >> 15) * _P32[1] & _LOW_HALF
    digest = (digest ^ digest >> 13) * _P32[2] & _LOW_HALF
    return digest ^ digest >> 16


@helper
def _rotated(value: int, bits: int) -> int:
    """Return the low 32 bits of a value, rotated left."""
    value &= _LOW_HALF
    return (value << bits | value >> 32 - bits) & _LOW_HALF


@helper
def _key(first_word: int, seed: np.uint64) -> Vector:
    """Return eight words of the seed's own secret."""
    return load(_SECRET, first_word, _WORDS) + load(_SIGNS, first_word, _WORDS) * seed


@helper
def _unaligned_key(first_byte: int, seed: np.uint64) -> Vector:
    word, byte = first_byte // 8, first_byte % 8
    return _shifted(_key(word, seed), 8 * byte) | _key(word + 1, seed) * (1 << 64 - 8 * byte)


@instruction(lambda data, offset: VectorType(types.uint64, _WORDS))
def _words(context: Any, builder: Any, signature: Any, data: Any, offset: Any) -> Any:
    """Return a stripe of bytes as words."""
    vector = context.get_value_type(signature.return_type)
    return builder.load(address(context, builder, signature.args[0], data, offset, vector), align=1)


@instruction(lambda words, bits: words)
def _shifted(context: Any, builder: Any, signature: Any, words: Any, bits: Any) -> Any:
    """Return each word shifted right."""
    first = builder.insert_element(words.type(None), bits, bits.type(0))
    return builder.lshr(words, shuffle(builder, first, first, [0] * _WORDS))


@instruction(lambda words, key: words)
def _mixed(context: Any, builder: Any, signature: Any, words: Any, key: Any) -> Any:
    """Return what a stripe adds to the sums: the product of each keyed word's halves, and its neighbour as it is."""
    keyed = builder.xor(words, key)
    low = builder.and_(keyed, words.type([_LOW_HALF] * _WORDS))
    high = builder.lshr(keyed, words.type([32] * _WORDS))
    return builder.add(builder.mul(low, high), shuffle(builder, words, words, (word ^ 1 for word in range(_WORDS))))


@instruction(lambda left, right: types.uint64)
def _folded_product(context: Any, builder: Any, signature: Any, left: Any, right: Any) -> Any:
    """Return the XOR of the two halves of a 128-bit product."""
    wide = ir.IntType(128)
    product = builder.mul(builder.zext(left, wide), builder.zext(right, wide))
    return builder.trunc(builder.xor(product, builder.lshr(product, wide(64))), left.type)
