"""Growing, sustained and damped oscillations in grid measurements, by nearest neighbours to labelled patterns."""

from lumberyard.domains.oscillations.episodes import Episode
from lumberyard.domains.oscillations.live import IndexMonitor, Monitor
from lumberyard.domains.oscillations.offline import find_oscillations
from lumberyard.domains.oscillations.plot import plot_episodes

__all__ = ["Episode", "IndexMonitor", "Monitor", "find_oscillations", "plot_episodes"]
