"""lz4-java's block stream, in which BIDMat keeps its matrices."""

import io
import struct
from typing import IO, Any

# lz4-java's block: a magic word, the method with log2 of the block size, two sizes and a checksum.
_HEADER = struct.Struct("<8sBiiI")
_MAGIC = b"LZ4Block"
_STORED, _COMPRESSED = 0x10, 0x20
_LEAST_BITS, _WRITTEN_BITS = 10, 20


def _checksum(block: bytes) -> int:
    import xxhash

    return xxhash.xxh32_intdigest(block, 0x9747B28C) & 0x0FFFFFFF


class Reader(io.RawIOBase):
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._block, self._ended = file, io.BytesIO(), False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        import lz4.block

        while not (count := self._block.readinto(buffer)):
            header = self._file.read(_HEADER.size)
            if not header and self._ended:
                break
            if len(header) < _HEADER.size:
                raise EOFError("it ends before its last block")
            magic, token, stored, size, checksum = _HEADER.unpack(header)
            most = 1 << (_LEAST_BITS + token % 16)
            if magic != _MAGIC or not (0 <= size <= most and 0 <= stored <= 2 * most):
                raise OSError("it is not lz4-java's block stream")
            block = self._file.read(stored)
            if len(block) < stored:
                raise EOFError("it ends inside a block")
            try:
                if token & _COMPRESSED:
                    block = lz4.block.decompress(block, uncompressed_size=size)
            except lz4.block.LZ4BlockError:
                raise OSError("a block is damaged") from None
            self._ended = size == 0
            if len(block) != size or (size and _checksum(block) != checksum):
                raise OSError("a block's checksum is wrong")
            self._block = io.BytesIO(block)
        return count


def packed(block: bytes) -> bytes:
    """An empty block ends the stream."""
    import lz4.block

    body = lz4.block.compress(block, store_size=False)
    method, body = (_COMPRESSED, body) if len(body) < len(block) else (_STORED, block)
    token = method | (_WRITTEN_BITS - _LEAST_BITS)
    checksum = _checksum(block) if block else 0
    return _HEADER.pack(_MAGIC, token, len(body), len(block), checksum) + bytes(body)
