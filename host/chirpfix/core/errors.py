"""The one exception for failures that a user can mend."""


class ChirpfixError(ValueError):
    """Bad input or a missing precondition. Its text names the file, the place in it and the cause."""
