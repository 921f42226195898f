"""Makes the MQTT client for one connection to a broker."""

import os
import secrets
import socket
import ssl

import aiomqtt

from hil.errors import InputError
from hil.mqtt.address import PASSWORD_VARIABLE, Broker

DEADLINE = 3.0
"""Seconds that a broker has to answer."""


def new_identifier() -> str:
    """Return a random client identifier, within the 23 letters and digits that every broker must accept."""
    return f"hil{secrets.token_hex(10)}"


def new_client(
    broker: Broker, will: aiomqtt.Will | None = None, *, identifier: str | None = None
) -> aiomqtt.Client:
    """Return a client for one connection; a reused client would deliver what it failed to publish before.

    Pass the same `identifier` for each reconnection. The broker then ends the old connection at
    once, so that its will cannot arrive after the new connection's messages.
    """
    password = os.environ.get(PASSWORD_VARIABLE) if broker.username else None
    return aiomqtt.Client(
        broker.host,
        broker.port or (8883 if broker.tls else 1883),
        identifier=identifier,
        username=broker.username,
        password=password and os.fsencode(password),  # type: ignore[arg-type]  # it need not be UTF-8
        tls_context=_tls(broker) if broker.tls else None,
        will=will,
        timeout=DEADLINE,
        keepalive=5,
        socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
    )


def _tls(broker: Broker) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=broker.ca_file)
    except OSError as error:
        raise InputError(f"{broker.ca_file}: is no readable certificate: {error}") from error
    # Python 3.13 sets this flag, which refuses a CA made as `man mosquitto-tls` says: it has no key usage.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.sslsocket_class = _ClosingSocket
    return context


class _ClosingSocket(ssl.SSLSocket):
    """A socket that closes if its handshake fails, since paho then drops it open."""

    def do_handshake(self, block: bool = False) -> None:
        try:
            super().do_handshake(block)
        except OSError:
            self.close()
            raise
