"""What every reader of answers returns."""

from typing import NamedTuple


class Entry(NamedTuple):
    """One answer in a file, before it is matched to an image and a class."""

    where: str
    path: str
    label: str
    vote: bool = False
    """From a tool where several people may answer for one image."""
    partial: bool = False
    """The tool may have cut the path's folders off, or put others before them."""
