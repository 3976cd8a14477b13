from tests.model.conftest import model, quick, survey, walk  # noqa: F401
