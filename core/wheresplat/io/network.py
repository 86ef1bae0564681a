"""Listening, and telling this machine's names from others."""

import ipaddress
import socket

from wheresplat.errors import InputError


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def names_loopback(host: str) -> bool:
    """Of a Host header, which may have a port."""
    return is_loopback(host[1:].partition("]")[0] if host[:1] == "[" else host.partition(":")[0])


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        raise InputError(f"cannot listen on {host!r}, port {port}: {error}") from None
    # Connections inherit it. Without it a reply's body waits 40 ms for its header's ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def listener_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"
