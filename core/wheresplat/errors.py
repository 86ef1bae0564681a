"""The one error that a user's mistake raises."""

MAX_MESSAGE = 1000  # characters


class InputError(ValueError):
    """Bad input. The message names the cause and is fit to show to the user as it is."""

    def __init__(self, message: str) -> None:
        if len(message) > MAX_MESSAGE:  # it quotes something endless from a damaged file
            message = f"{message[: MAX_MESSAGE // 2]} ... {message[-MAX_MESSAGE // 4 :]}"
        super().__init__(message)
