"""A viser server that answers only its own page.

viser takes a socket from any site that the user has open, and has no setting against it. So its call of `websockets`
gets a check in front.
"""

import ipaddress
import socket
from contextlib import redirect_stdout
from http import HTTPStatus
from io import StringIO
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

import viser
import websockets.asyncio.server
from websockets.asyncio.server import ServerConnection, serve
from websockets.http11 import Request, Response

from voxcube.errors import InputError


def _is_own(request: Request, host: str) -> bool:
    try:
        address = request.headers["Host"]
        if (name := urlsplit(f"//{address}").hostname) not in ("localhost", host.lower()):
            ipaddress.ip_address(name or "")  # any other name may be a site's own, pointed at this machine
    except (LookupError, ValueError):
        return False
    # With a query, viser's page would connect to the server that it names, and run that server's scripts.
    return request.path == "/" and set(request.headers.get_all("Origin")) <= {f"http://{address}"}


def _guarded(handler: Any, host: str, port: int, *, process_request: Any, **options: Any) -> serve:
    def checked(connection: ServerConnection, request: Request) -> Response | None:
        if not _is_own(request, host):
            return connection.respond(HTTPStatus.FORBIDDEN, "Open the address that voxcube printed.\n")
        if response := process_request(connection, request):
            response.headers["Content-Security-Policy"] = "frame-ancestors 'none'"
        return response

    return serve(handler, host, port, process_request=checked, **options)


def start(host: str, port: int) -> viser.ViserServer:
    """On `port`, or the next that is free."""
    try:  # viser would wait for ever
        family, *_, address = socket.getaddrinfo(host, 0)[0]
        socket.create_server(address, family=family).close()
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot listen on {host!r}: {error}") from None
    with mock.patch.object(websockets.asyncio.server, "serve", _guarded), redirect_stdout(StringIO()):  # its banner
        return viser.ViserServer(host, port, label="voxcube", verbose=False)
