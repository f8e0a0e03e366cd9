"""Errors that the command line and the admin site show as plain messages, with no traceback."""


class UserError(Exception):
    """Something that the user can put right. The message names the cause, and is shown as it is."""


class TooOften(UserError):
    """A rate limit has been reached. The admin site answers with status 429."""
