from contextlib import ExitStack

import httpx
import pytest

from benchmarks.replicas import TOKEN, Replica


@pytest.fixture
def serve(folder):
    """Starts `mem api`, and gives the owner's client. Its `replica` is the process."""
    with ExitStack() as stack:

        def started(*options, **variables):
            replica = Replica(folder.root, {"MEMWEAVE_EMBEDDING_MODEL": "none"} | variables, *options)
            stack.callback(replica.kill)
            replica.wait_until_ready()
            owner = {"Authorization": f"Bearer {TOKEN}"}
            client = stack.enter_context(
                httpx.Client(base_url=replica.url, headers=owner, trust_env=False, timeout=120)
            )
            client.replica = replica
            return client

        yield started


@pytest.fixture
def api(serve):
    return serve()
