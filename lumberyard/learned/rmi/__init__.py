"""The recursive model index (RMI) of Kraska, Beutel, Chi, Dean and Polyzotis."""

from lumberyard.learned.rmi.index import RMI

__all__ = ["RMI"]
