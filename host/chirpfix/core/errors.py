"""The one exception for failures that a user can fix."""


class ChirpfixError(ValueError):
    """Bad input or a missing precondition. Its text names the file, the place in it and the cause."""


class DatabaseUnavailable(ChirpfixError):
    """The site's database is locked, full, damaged or out of reach. The transaction changed nothing."""
