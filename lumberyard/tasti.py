"""The public names of the TASTI application, whose code is in `domains/tasti`."""

from lumberyard.domains.tasti import Aggregate, Rows, Tasti, Windows

__all__ = ["Aggregate", "Rows", "Tasti", "Windows"]
