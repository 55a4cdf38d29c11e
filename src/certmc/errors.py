"""The failures that a user can meet. Each message names the cause and the remedy."""


class CertmcError(Exception):
    """A failure that needs no traceback. `exit_code` is what the command line returns."""

    exit_code = 1


class InputError(CertmcError, ValueError):
    """The request is wrong, or cannot be served."""

    exit_code = 2


class IntegrityError(CertmcError):
    """A stored file is missing, or is not the one on record."""

    exit_code = 3


class StoppedError(CertmcError):
    """The run stopped early, and the same request resumes it."""

    exit_code = 75
