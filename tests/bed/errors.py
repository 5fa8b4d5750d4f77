class ApiError(Exception):
    """The API server refused a request."""

    def __init__(self, status, message):
        super().__init__(f"{status}: {message}")
        self.status = status
        self.message = message


class Exited(Exception):
    """A process that should be running has ended. Waiting longer cannot help."""
