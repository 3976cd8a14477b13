from tests.service.conftest import hooked, model, new_site, site  # noqa: F401
