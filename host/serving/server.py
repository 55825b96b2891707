"""The service behind its web server, until it is told to stop."""

import logging
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import uvicorn

from host.serving.api import LARGEST_BODY_BYTES, make_app
from host.serving.config import Address, ServiceFile
from host.serving.service import Service, running
from model.bundle import Bundle
from model.errors import EarmarkError

_MOST_CONNECTIONS = 200

log = logging.getLogger(__name__)


def serve(config: ServiceFile, interrupted: Callable[[], bool]) -> None:
    with serving(config) as (_, address):
        log.info("The page is at http://%s/", address)
        while not interrupted():
            time.sleep(0.2)


@contextmanager
def serving(config: ServiceFile) -> Iterator[tuple[Service, Address]]:
    """What no retry would mend is an error here, before anything listens."""
    for number, source in enumerate(config.source, 1):
        with _blaming(f"source[{number}].model"):
            Bundle.load(source.model)
    if config.mqtt:
        from host.outputs.mqtt.broker import Broker

        with _blaming("mqtt"):
            Broker.parse(config.mqtt)
    with _bind(config.address) as listening, running(config) as service:
        settings = uvicorn.Config(
            make_app(service),
            ws="wsproto",
            ws_max_size=LARGEST_BODY_BYTES,
            ws_per_message_deflate=False,
            lifespan="off",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            limit_concurrency=_MOST_CONNECTIONS,
        )
        server = uvicorn.Server(settings)
        thread = threading.Thread(target=server.run, args=([listening],), name="web", daemon=True)
        thread.start()
        try:
            yield service, config.address._replace(port=listening.getsockname()[1])
        finally:
            server.should_exit = True
            for station in service.stations.values():
                station.stop()
            thread.join(0.5)


def _bind(address: Address) -> socket.socket:
    try:
        return socket.create_server(
            address, family=socket.AF_INET6 if ":" in address.host else socket.AF_INET
        )
    except OSError as error:
        raise EarmarkError(
            f"Cannot listen on {address}: {(error.strerror or '').partition(' (')[0]}.",
            "give another address with --listen.",
        ) from None


@contextmanager
def _blaming(key: str) -> Iterator[None]:
    try:
        yield
    except EarmarkError as error:
        raise EarmarkError(f"{key}: {error.message}", error.hint) from None
