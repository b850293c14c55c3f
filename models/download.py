"""Download one file from a server that may be slow, broken or wrong about what it holds."""

import gzip
import http.client
import io
import time
import zlib
from collections.abc import Iterator
from typing import Any
from urllib.error import HTTPError, URLError
from urllib.request import urlopen

# A download stops when it brings fewer bytes than this in this time.
PATIENCE_SECONDS, _FEWEST_BYTES = 20.0, 20_000

_CHUNK_BYTES = 1 << 18
_GZIP_MAGIC = b"\x1f\x8b"


class DownloadError(Exception):
    """Why a file did not arrive, as a clause for the caller's message."""


class WrongFileError(DownloadError):
    """The server works, but does not hold the file that was expected."""


def download(url: str, most_bytes: int) -> Iterator[bytes]:
    """The file's content in chunks, unpacked if it is gzipped.

    The content tells whether it is, since some servers unpack a `.gz` file as they send it.
    """
    try:
        with urlopen(url, timeout=PATIENCE_SECONDS) as response:
            # Empty gzip members unpack to nothing, so what is sent needs a limit too.
            body = io.BufferedReader(_Body(response, 2 * most_bytes))
            is_packed = body.peek(2).startswith(_GZIP_MAGIC)
            content = gzip.GzipFile(fileobj=body) if is_packed else body
            size = 0
            while chunk := content.read(_CHUNK_BYTES):
                size += len(chunk)
                if size > most_bytes:
                    raise WrongFileError(f"it holds more than the {most_bytes:,} bytes expected")
                yield chunk
    except HTTPError as error:
        kind = WrongFileError if error.code == http.HTTPStatus.NOT_FOUND else DownloadError
        raise kind(f"the server answered {error.code}") from error
    except (EOFError, http.client.IncompleteRead) as error:
        raise DownloadError("it was cut short") from error
    except (gzip.BadGzipFile, zlib.error) as error:
        raise DownloadError("it arrived damaged") from error
    except (OSError, ValueError, http.client.HTTPException) as error:
        cause = error.reason if isinstance(error, URLError) else error
        if isinstance(cause, TimeoutError):
            raise DownloadError("the server is too slow, or does not answer") from error
        reason = getattr(cause, "strerror", None) or str(cause).strip()
        raise DownloadError(f"it cannot be reached ({reason})") from error


class _Body(io.RawIOBase):
    """A response's bytes. It fails if they trickle, end early, or never end."""

    def __init__(self, response: Any, most_bytes: int) -> None:
        self._response, self._most_bytes = response, most_bytes
        self._received = 0
        self._due_bytes, self._due_time = _FEWEST_BYTES, time.monotonic() + PATIENCE_SECONDS

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._response.read1(len(buffer))
        self._received += len(data)
        if not data and self._received < int(self._response.headers.get("Content-Length", 0)):
            raise EOFError
        if self._received > self._most_bytes:
            raise WrongFileError("it is larger than expected")
        if self._received >= self._due_bytes:
            self._due_bytes = self._received + _FEWEST_BYTES
            self._due_time = time.monotonic() + PATIENCE_SECONDS
        elif data and time.monotonic() > self._due_time:
            raise TimeoutError
        buffer[: len(data)] = data
        return len(data)
