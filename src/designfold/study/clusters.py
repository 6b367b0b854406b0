"""Connection to a Dask scheduler."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from designfold.files import InputError

_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
_logger = logging.getLogger(__name__)


@contextmanager
def connect_to_cluster(address: str) -> Iterator[Any]:
    """Yield a Dask client for `address`, which is a scheduler's address or the path of its JSON scheduler file.

    TLS certificates come from Dask's own configuration.
    """
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError(
            'a cluster needs Dask. In designfold\'s source directory, run: pip install ".[cluster]"'
        ) from error
    is_scheduler_file = address.endswith(".json")
    if not address.strip() or (is_scheduler_file and not Path(address).is_file()):
        raise InputError(
            f'the cluster "{address}" is neither an address nor a scheduler file. Start the scheduler first.'
        )
    try:
        client_arguments = {"scheduler_file" if is_scheduler_file else "address": address}
        client = Client(**client_arguments, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError, KeyError, AssertionError) as error:
        raise InputError(
            f"no scheduler answers at {address} ({error}). Start it, or check the address and the certificates."
        ) from error
    # Dask would log a traceback for a lost scheduler, which the study reports itself.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    with client:
        url = urlsplit(client.scheduler.address)
        if url.scheme not in ("tls", "wss") and url.hostname not in _LOOPBACK_HOSTS:
            _logger.warning("The cluster has no TLS, so anyone who can reach it can run code on it.")
        if not client.nthreads():
            _logger.warning("The cluster has no workers yet. The study waits for them.")
        yield client
