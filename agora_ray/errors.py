"""The error that users are meant to read."""


class AgoraError(Exception):
    """A fault in what the user gave or asked for. Its message names the cause and, where there is one, the cure."""
