"""The errors that the lab raises."""


class LabError(Exception):
    """The lab could not do what was asked. The message is for the user."""


class BadName(LabError):
    """What the user named does not exist, or cannot have that name."""
