from tests.servers import database_url, mosquitto, postgres  # noqa: F401
from tests.service.conftest import hooked, model, new_site, site  # noqa: F401
