"""What is kept on disk, and the operations on it that every interface shares.

`settings.db` holds what must never be lost. Each change raises its revision in the same transaction;
running services poll that number and swap in a new `Policy`. `activity.db` holds the capped log, apart,
so that damage to the busy file cannot touch the settings.
"""
