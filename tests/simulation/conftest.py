from tests.networks.conftest import anyio_backend, clock, region, site  # noqa: F401
