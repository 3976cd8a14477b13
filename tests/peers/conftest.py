from tests.evaluation.conftest import town  # noqa: F401
