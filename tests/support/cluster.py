from contextlib import contextmanager
from unittest.mock import patch

from distributed import LocalCluster


@contextmanager
def local_cluster(workers):
    """Its workers are threads of the test's process, whose memory must not make them pause."""
    cluster = LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        scheduler_port=0,
        dashboard_address=None,
        memory_limit=None,
    )
    with cluster, patch("host.training.workers._CONNECT_S", 600):  # A busy machine answers late.
        yield cluster
