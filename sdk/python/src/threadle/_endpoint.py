"""Where the server is and how to prove who is calling.

The token in the data folder is the local server's, so it is sent only to a loopback address.
"""

import ipaddress
import os
from pathlib import Path
from urllib.parse import urlsplit

import grpc
import platformdirs

from ._errors import ThreadleError

_MAX_MESSAGE_BYTES = 1 << 30


class Endpoint:
    def __init__(self, server: str | None, token: str | None, ca: Path | None) -> None:
        self.url = (server or os.environ.get("THREADLE_SERVER") or "127.0.0.1:7460").strip()
        self._token = token or os.environ.get("THREADLE_TOKEN")
        self._ca = ca.read_bytes() if ca else None
        try:
            self._secure, host, port = _split(self.url)
        except ValueError as error:
            raise _invalid(f"cannot use {self.url!r} as a server's address: {error}") from None
        self._loopback = _is_loopback(host)
        self._target = f"dns:///[{host}]:{port}" if ":" in host else f"dns:///{host}:{port}"

    def metadata(self) -> tuple[tuple[str, str], ...]:
        # A server that starts after us writes the file then, so look until it is there.
        if not self._token and self._loopback:
            self._token = _stored_token()
        token = (self._token or "").strip()
        if not (token.isascii() and token.isprintable()):
            raise _invalid("the token has characters that a header cannot carry")
        return (("authorization", f"Bearer {token}"),) if token else ()

    def blocking_channel(self) -> grpc.Channel:
        if self._secure:
            credentials = grpc.ssl_channel_credentials(self._ca)
            return grpc.secure_channel(self._target, credentials, self._options())
        return grpc.insecure_channel(self._target, self._options())

    def async_channel(self) -> grpc.aio.Channel:
        if self._secure:
            credentials = grpc.ssl_channel_credentials(self._ca)
            return grpc.aio.secure_channel(self._target, credentials, self._options())
        return grpc.aio.insecure_channel(self._target, self._options())

    def _options(self) -> list[tuple[str, int]]:
        return [
            ("grpc.max_receive_message_length", _MAX_MESSAGE_BYTES),
            ("grpc.keepalive_time_ms", 10_000),
            ("grpc.http2.max_pings_without_data", 0),
            # By default the wait between connections grows to two minutes.
            ("grpc.initial_reconnect_backoff_ms", 100),
            ("grpc.max_reconnect_backoff_ms", 1000),
            # A new channel must not inherit the dead connection of the one that it replaces.
            ("grpc.use_local_subchannel_pool", 1),
            # A proxy would be handed the local token.
            ("grpc.enable_http_proxy", int(not self._loopback)),
        ]


def _split(url: str) -> tuple[bool, str, int]:
    parts = urlsplit(url if "://" in url else f"http://{url}")
    extra = parts.username or parts.path.strip("/") or parts.query
    if parts.scheme not in ("http", "https") or not parts.hostname or extra:
        raise ValueError("write HOST:PORT, http://HOST:PORT or https://HOST:PORT")
    secure = parts.scheme == "https"
    return secure, parts.hostname, parts.port or (443 if secure else 80)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _stored_token() -> str | None:
    default = platformdirs.user_data_dir("threadle", appauthor=False, roaming=True)
    try:
        return Path(os.environ.get("THREADLE_DATA") or default, "token").read_text("utf-8")
    except FileNotFoundError:
        return None


def _invalid(message: str) -> ThreadleError:
    return ThreadleError(grpc.StatusCode.INVALID_ARGUMENT, message, "INVALID_REQUEST")
