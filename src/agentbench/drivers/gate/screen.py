"""Finds the names that a client asks for, by SNI or in plain HTTP, before the server sees them.

One address often serves many names, so allowing the address is not enough.
"""

import io
import re
from collections.abc import AsyncIterator, Callable

from agentbench.drivers.gate.reader import Reader
from agentbench.drivers.gate.relay.link import ResetError

Check = Callable[[str], None]

_MAX_HEAD = 128 * 1024
_ALERT, _HANDSHAKE, _CLIENT_HELLO = 21, 22, 1
# As lenient as any server: what is not taken for HTTP is passed on unread.
_REQUEST_LINE = re.compile(rb"\sHTTP/\d|\A\s*[A-Z]+\s+[a-z]+://", re.IGNORECASE)
_REQUEST_START = re.compile(rb"\s*[A-Za-z-]+\s+(/|\w+://)|\s*\Z|[A-Z]+\s+\Z")
_ABSOLUTE_TARGET = re.compile(rb"[a-z][a-z0-9+.-]*://([^/?#]*)", re.IGNORECASE)
_HEADER = re.compile(rb"([\w!#$%&'*+.^`|~-]+):([^\r\n]*)\r?\n")
_CHUNK_SIZE = re.compile(rb"([0-9a-fA-F]{1,15})[ \t]*(;[^\r\n]*)?\r\n")
_BLANK = (b"\r\n", b"\n")


async def screen(client: Reader, check: Check) -> AsyncIterator[bytes]:
    """All that the client sends, each part once `check` has passed the names in it.

    Raises `ResetError` at TLS or HTTP that a server could read in another way than this does.
    """
    while not await _is_tls(client):
        line = bytearray()
        # No server acts on half a line, and another protocol may never send the rest.
        while (data := await client.some(_MAX_HEAD, line=True)) and not data.endswith(b"\n"):
            line += data
            if len(line) >= _MAX_HEAD:
                break
            yield data
        else:
            line += data
        if len(line) >= _MAX_HEAD and _REQUEST_START.match(line):
            raise ResetError
        if _REQUEST_LINE.search(line) and data:
            async for part in _request(client, bytes(line), data, check):
                yield part
            continue
        yield data
        if line.strip() or not data:
            break
    else:
        yield await _client_hello(client, check)
    while data := await client.some():
        yield data


async def _is_tls(client: Reader) -> bool:
    if await client.peek() not in (bytes([_ALERT]), bytes([_HANDSHAKE])):
        return False
    start = await client.peek(6)
    return len(start) == 6 and (start[1] == 3 or start[5] == _CLIENT_HELLO)


async def _client_hello(client: Reader, check: Check) -> bytes:
    records, hello = bytearray(), bytearray()
    while len(hello) < 4 + int.from_bytes(hello[1:4]):
        header = await client.exactly(5)
        if header[0] != _HANDSHAKE or len(records) > _MAX_HEAD:
            raise ResetError
        fragment = await client.exactly(int.from_bytes(header[3:]))
        records += header + fragment
        hello += fragment
    for name in _server_names(bytes(hello[4 : 4 + int.from_bytes(hello[1:4])])):
        check(name.decode("latin-1"))
    return bytes(records)


def _server_names(hello: bytes) -> list[bytes]:
    fields = io.BytesIO(hello[34:])  # After the version and the random bytes.
    for width in (1, 2, 1):  # The session, the ciphers, the compression methods.
        _vector(fields, width)
    names = []
    extensions = io.BytesIO(_vector(fields, 2))
    while kind := extensions.read(2):
        body = _vector(extensions, 2)
        if kind == b"\0\0":
            entries = io.BytesIO(body[2:])
            while entries.read(1):
                names.append(_vector(entries, 2))
    return names


def _vector(source: io.BytesIO, width: int) -> bytes:
    size = int.from_bytes(source.read(width))
    if len(data := source.read(size)) < size:
        raise ResetError
    return data


async def _request(
    client: Reader, line: bytes, unsent: bytes, check: Check
) -> AsyncIterator[bytes]:
    """One HTTP request, of whose first `line` only the end is still `unsent`."""
    head, headers = await _headers(client)
    method, target, *_ = *line.split(maxsplit=2), b""
    hosts = [value for name, value in headers if name == b"host"]
    if absolute := _ABSOLUTE_TARGET.match(target):
        hosts.append(absolute[1])
    elif method.upper() == b"CONNECT":
        hosts.append(target)
    for host in hosts:
        check(re.sub(r":\d*\Z", "", host.decode("latin-1")))
    lengths = [value for name, value in headers if name == b"content-length"]
    codings = [value.lower() for name, value in headers if name == b"transfer-encoding"]
    if codings == [b"chunked"] and not lengths and line.rstrip().endswith(b"/1.1"):
        body = _chunked(client)
    elif not codings and re.fullmatch(rb"\d{0,18}", length := b",".join(lengths)):
        body = _sized(client, int(length or 0))
    else:
        raise ResetError
    yield unsent + head
    async for data in body:
        yield data


async def _headers(client: Reader) -> tuple[bytes, list[tuple[bytes, bytes]]]:
    raw, headers = bytearray(), []
    while (line := await client.line(_MAX_HEAD - len(raw))) not in _BLANK:
        if not (header := _HEADER.fullmatch(line)):
            raise ResetError
        raw += line
        headers.append((header[1].lower(), header[2].strip(b" \t")))
    return bytes(raw + line), headers


async def _sized(client: Reader, size: int) -> AsyncIterator[bytes]:
    while size and (data := await client.some(size)):
        size -= len(data)
        yield data


async def _chunked(client: Reader) -> AsyncIterator[bytes]:
    while start := _CHUNK_SIZE.fullmatch(await client.line(_MAX_HEAD)):
        yield start[0]
        if not (size := int(start[1], 16)):
            trailers, _ = await _headers(client)
            yield trailers
            return
        async for data in _sized(client, size):
            yield data
        if await client.exactly(2) != b"\r\n":
            break
        yield b"\r\n"
    raise ResetError
