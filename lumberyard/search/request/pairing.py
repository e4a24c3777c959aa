"""Pairing the columns of a pattern with channels: by their headings where those tell, and otherwise by position."""

import re
from collections.abc import Sequence
from itertools import islice, takewhile

from lumberyard.errors import InputError
from lumberyard.snapshot.catalogue import Catalogue


def default_channels(headings: Sequence[str], catalogue: Catalogue) -> tuple[str, ...] | None:
    """Return the stored series that the headings name, or else all series if there is one for each column."""
    if all(map(catalogue.find, headings)):
        return tuple(headings)
    listings = list(islice(catalogue, len(headings) + 1))
    if len(listings) == len(headings) and all(listing.first_row is None for listing in listings):
        return tuple(listing.name for listing in listings)
    return None


def columns_for(channels: Sequence[str], headings: Sequence[str]) -> list[int]:
    """Return the number of the pattern's column for each channel."""
    if len(set(channels)) == len(channels) and set(channels) <= set(headings):
        return [headings.index(channel) for channel in channels]
    in_order = list(range(len(headings)))
    if len(channels) != len(headings):
        return in_order  # lining up the channels will refuse this

    # A template from one station or machine has the same components as another's: Z, N and E, or in and out.
    heading_parts = _distinguishing_parts(headings)
    channel_parts = _distinguishing_parts(channels)
    are_numbered = all(re.fullmatch(r"(.*/)?\d+", heading) for heading in headings)  # as in a bare matrix
    if len(set(heading_parts)) == len(heading_parts) and set(heading_parts) == set(channel_parts) and not are_numbered:
        return [heading_parts.index(part) for part in channel_parts]

    for heading, channel in zip(headings, channels, strict=True):
        if heading != channel and heading in channels and not heading.isdigit():
            raise InputError(
                f"The pattern's column {heading!r} would be compared with {channel!r}, though {heading!r} is among the "
                "channels too. Head each column with its channel's name, or give the pattern as a plain array."
            )
    return in_order


def _distinguishing_parts(names: Sequence[str]) -> list[str]:
    """Return the names in lower case, without the beginning and the ending that they all share."""
    parts = [name.casefold() for name in names]
    for _ in range(2):  # from the front, then from the back
        shared = len(list(takewhile(lambda letters: len(set(letters)) == 1, zip(*parts, strict=False))))
        parts = [part[shared:][::-1] for part in parts]
    return parts
