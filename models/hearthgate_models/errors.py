"""What can go wrong: the model cannot be used, or one picture cannot be scored."""


class ModelError(Exception):
    """A model cannot be fetched, built, loaded or calibrated."""


class DownloadError(ModelError):
    """A file did not arrive. Its `__cause__` says why, without the address."""


class PictureError(Exception):
    """A picture cannot be scored.

    The message is short enough for a placeholder. `size` is the picture's width and height, if known.
    """

    def __init__(self, cause: str, size: tuple[int, int] | None = None) -> None:
        super().__init__(cause)
        self.size = size


class DamageError(PictureError):
    """A decoder refused the file, which may only have been cut short. No limit was reached."""
