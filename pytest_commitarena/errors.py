"""Errors whose message is meant for the user: each names the cause and, where there is one, the remedy."""


class ArenaError(Exception):
    """The base of all errors that are meant for the user. They are shown without a traceback."""


class InputError(ArenaError):
    """A setting, a file or a repository that the user gave cannot be used."""


class SandboxError(ArenaError):
    """A sandbox would not start, or stopped answering."""


class BuildError(ArenaError):
    """An environment could not be resolved or built."""

    def __init__(self, message: str, log: str = "", *, lasting: bool = True) -> None:
        super().__init__(message)
        self.log = log
        self.lasting = lasting
        """False if the fault is this machine's or its network's, and so says nothing of the commit."""


class BrokenTask(ArenaError):
    """On this machine the task does not behave as it did when it was mined."""


class ProviderError(ArenaError):
    """The model's provider failed, or refused the call."""


class BudgetExhausted(ArenaError):
    """The next call's worst case does not fit under the cap."""


class TooLarge(ArenaError):
    """A stated limit on size was passed."""


class PatchFailed(ArenaError):
    """A reply held no usable diff."""


class DiskFull(ArenaError):
    """A file that must be kept could not be written."""

    @classmethod
    def at(cls, path: object, error: OSError) -> "DiskFull":
        """Return the error for a failed write to `path`, with its cause and remedy."""
        return cls(f"{path} cannot be written: {error.strerror}. Make room, then run the same command again.")
