"""Decoding of a plain or gzipped text file, with line endings normalized to line feeds."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, cast

import chardet

from ...errors import InputError
from ..table import ReadOptions

HEAD_SIZE = 1 << 20
CHUNK_SIZE = 8 << 20
SAMPLE_SIZE = 1 << 14
_MAX_SAMPLES = 64
_MAX_SAMPLED_GZIP_BYTES = 32 << 20  # gzip must decompress everything before a sample
_UNICODE_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# Replaces undecodable bytes, which are an error only in a column that is read.
UNDECODABLE = "\uffff"
codecs.register_error(__name__, lambda error: (UNDECODABLE, cast("UnicodeDecodeError", error).end))


class TextFile:
    """A text file. If it is not Unicode, it has the default dialect's code page or Windows-1252."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path = path
        self.encoding = options.encoding or self._detect_encoding(
            options.default_dialect.get("encoding")
        )
        self.decode_problem = (
            f"is truncated, or is not {self.encoding} text. "
            "Set the file's encoding with --encoding, such as --encoding cp1252."
        )
        self.head = next(self.iter_text())

    def iter_text(self) -> Iterator[str]:
        """Yield the text in chunks that end at a line break, unless a line is very long."""
        with (
            self._open_binary() as stream,
            io.TextIOWrapper(stream, self.encoding, __name__) as file,
        ):
            yield file.read(HEAD_SIZE).removeprefix("\ufeff") + file.readline(CHUNK_SIZE)
            while text := file.read(CHUNK_SIZE):
                text += file.readline(CHUNK_SIZE)
                yield text
        yield "\n"

    def read_samples(self) -> list[str]:
        """Return short, evenly spaced text samples, which may start and end within a line."""
        step, samples = 2 * SAMPLE_SIZE, list[bytes]()
        with self._open_binary() as stream:
            while stream.seek(step * (len(samples) + 1)) and (data := stream.read(SAMPLE_SIZE)):
                samples.append(data)
                if len(samples) == _MAX_SAMPLES:  # the decompressed size is not known in advance
                    step, samples = 2 * step, samples[1::2]
                    if (
                        isinstance(stream, gzip.GzipFile)
                        and stream.tell() >= _MAX_SAMPLED_GZIP_BYTES
                    ):
                        break
        return [data.decode(self.encoding, "replace").replace("\r", "\n") for data in samples]

    def _detect_encoding(self, default: str | None) -> str:
        with self._open_binary() as stream:
            sample = stream.read(HEAD_SIZE)
            if default and sample.isascii():  # `default` may be needed only for later lines
                remaining = iter(partial(stream.read, HEAD_SIZE), b"")
                sample = next((data for data in remaining if not data.isascii()), sample)
        # With more code pages as candidates, chardet misidentifies Western European accents.
        candidates = (*_UNICODE_ENCODINGS, "ascii", "cp1252")
        result = chardet.detect(sample, max_bytes=HEAD_SIZE, include_encodings=candidates)
        detected = codecs.lookup(result["encoding"] or "ascii").name
        if (
            detected == "cp1252"
            and default
            and codecs.lookup(default).name not in _UNICODE_ENCODINGS
        ):
            return default
        return "utf-8" if detected == "ascii" else detected

    @contextmanager
    def _open_binary(self) -> Iterator[IO[bytes]]:
        try:
            with self.path.open("rb") as file:
                is_gzip = file.peek(2).startswith(b"\x1f\x8b")
                yield cast("IO[bytes]", gzip.GzipFile(fileobj=file)) if is_gzip else file
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(
                f"{self.path.name} is truncated or corrupt: its gzip data cannot be fully "
                "decompressed. Export or copy it again."
            ) from error
        except UnicodeError as error:  # such as UTF-16 without a byte order mark
            raise InputError(f"{self.path.name} {self.decode_problem}") from error
