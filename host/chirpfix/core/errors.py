"""The one exception for failures that a user can fix."""


class ChirpfixError(ValueError):
    """Bad input or a missing precondition. Its text names the file, the place in it and the cause."""
