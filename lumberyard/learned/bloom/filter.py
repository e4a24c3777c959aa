"""The filter itself: it tries models of several sizes, and keeps one only if that saves bytes."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple, Self, get_args

import numpy as np
from numpy.typing import NDArray

from lumberyard._util.arrays import Array, Ints
from lumberyard._util.checks import real_number, whole_number
from lumberyard.errors import InputError
from lumberyard.learned.bloom.bands import Bands
from lumberyard.learned.bloom.bitmap import ScoreBitmap
from lumberyard.learned.bloom.keys import Keys
from lumberyard.learned.bloom.scorer import Scorer
from lumberyard.learned.bloom.sizing import partitioned_bands, plain_bands
from lumberyard.learned.saving import Arrays, Saved, nest, unnest

Method = Literal["partitioned", "hashed", "plain"]

_FORMAT = 1  # of the hashes and grams. A filter that was made with others would miss keys, so it is refused.
_MODEL_SHARES = (0.002, 0.01, 0.03, 0.06)  # of a plain filter's bytes
_FEWEST_NON_KEYS = 50  # to train on, and to measure with
_LOWEST_FPR = 1e-12


class _Parts(NamedTuple):
    bands: Bands
    scorer: Scorer | None = None
    bitmap: ScoreBitmap | None = None

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self if part is not None)

    def scores(self, keys: Keys) -> Ints:
        return self.scorer(keys) if self.scorer else np.zeros(len(keys), np.int64)


class LearnedBloom(Saved):
    """A set that never misses a key, and admits about `fpr` of the distinct non-keys that resemble `non_keys`.

    Keys are strings or bytes, integers, or rows of small integers. Any of `non_keys` that is a key is ignored.

    method: "partitioned" keeps a Bloom filter for each band of the model's scores. "hashed" uses the score as a
        hash, before one Bloom filter. Either becomes "plain" where the model saves less than its own bytes.
    held_out: non-keys to set the rates by, in place of a quarter of `non_keys`. Take them from another source than
        `non_keys` if queries will come from new sources.
    worst_fpr: the rate that no kind of query exceeds, however unlike `non_keys` it is.
    model_bytes: the size of the model's weights. By default four sizes are tried, which takes four times as long.
    """

    def __init__(
        self,
        keys: Iterable[Any],
        non_keys: Iterable[Any] = (),
        fpr: float = 0.01,
        *,
        method: Method = "partitioned",
        held_out: Iterable[Any] | None = None,
        worst_fpr: float = 1.0,
        model_bytes: int | None = None,
        seed: int = 0,
    ) -> None:
        if not isinstance(fpr, float | np.floating) or not _LOWEST_FPR <= fpr < 1:
            raise InputError(f"fpr is a share from {_LOWEST_FPR} to below 1, not {fpr!r}. For 1%, give 0.01.")
        if method not in get_args(Method):
            raise InputError(f'There is no method {method!r}. Choose "partitioned", "hashed" or "plain".')
        worst_fpr = real_number("worst_fpr", worst_fpr, fpr, 1)
        seed = whole_number("seed", seed, 0)
        model_bytes = None if model_bytes is None else whole_number("model_bytes", model_bytes)

        members = Keys.of(keys).distinct()
        self.fpr = float(fpr)
        self._kind = members.kind
        self._count = len(members)
        best = _Parts(plain_bands(len(members), self.fpr))
        if method != "plain" and len(members):
            training, validation = _split_non_keys(members, non_keys, held_out)
            for size in _model_sizes(model_bytes, best.nbytes, min(len(training), len(validation))):
                scorer = Scorer.train(members, training, nbytes=size, seed=seed)
                parts = _filters_for(scorer, members, validation, method, self.fpr, worst_fpr)
                best = min(best, parts, key=lambda parts: parts.nbytes)
        best.bands.add(members.hashes, best.scores(members))
        self._parts = best

    def contains(self, keys: Iterable[Any]) -> NDArray[np.bool_]:
        """Return False for each key that is surely absent, and True for each that may be present."""
        queries = Keys.of(keys)
        if not self._count:
            return np.zeros(len(queries), np.bool_)
        scores = self._parts.scores(queries.require_kind(self._kind))
        found = self._parts.bands.contains(queries.hashes, scores)
        return found & self._parts.bitmap.contains(scores) if self._parts.bitmap else found

    def __contains__(self, key: object) -> bool:
        return bool(self.contains([key])[0])

    def __len__(self) -> int:
        """Return the number of distinct keys."""
        return self._count

    def __repr__(self) -> str:
        return f"<LearnedBloom: {self._count:,} keys in {self.nbytes:,} bytes, {self.method}, fpr={self.fpr:g}>"

    @property
    def method(self) -> Method:
        """The method that was built. It is "plain" if no model saved more bytes than it took."""
        return "hashed" if self._parts.bitmap else "partitioned" if self._parts.scorer else "plain"

    @property
    def nbytes(self) -> int:
        """The size of the filters and the model together."""
        return self._parts.nbytes

    @property
    def model_nbytes(self) -> int:
        return self._parts.scorer.nbytes if self._parts.scorer else 0

    def to_arrays(self) -> Arrays:
        counts = {"format": _FORMAT, "kind": self._kind, "count": self._count}
        arrays: Arrays = {name: np.array(value, np.int64) for name, value in counts.items()}
        arrays["fpr"] = np.array(self.fpr)
        for name, part in self._parts._asdict().items():
            arrays |= nest(name, part.to_arrays()) if part else {}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        self = cls.__new__(cls)
        version, self._kind, self._count = (arrays[name].item() for name in ("format", "kind", "count"))
        if version != _FORMAT:
            raise ValueError(f"its format is {version}, not {_FORMAT}")
        bands, scorer, bitmap = (unnest(name, arrays) for name in _Parts._fields)
        if not scorer and (bitmap or len(bands["cuts"])):
            raise ValueError("the model is missing")
        self.fpr = float(arrays["fpr"])
        self._parts = _Parts(
            Bands.from_arrays(bands),
            Scorer.from_arrays(scorer) if scorer else None,
            ScoreBitmap.from_arrays(bitmap) if bitmap else None,
        )
        return self


def _split_non_keys(keys: Keys, non_keys: Iterable[Any], held_out: Iterable[Any] | None) -> tuple[Keys, Keys]:
    """Return non-keys to train on, and others to set the rates by, since a model scores its own too well."""
    training = Keys.of(non_keys).require_kind(keys.kind).distinct().without(keys)
    if held_out is None:
        return training[len(training) // 4 :], training[: len(training) // 4]
    validation = Keys.of(held_out).require_kind(keys.kind).distinct().without(keys)
    return training.without(validation), validation


def _model_sizes(model_bytes: int | None, plain_bytes: int, non_key_count: int) -> list[int]:
    """Return the sizes of model, in bytes, that are worth trying."""
    sizes = {model_bytes} if model_bytes else {max(int(plain_bytes * share), 16) for share in _MODEL_SHARES}
    return sorted(size for size in sizes if size < plain_bytes and non_key_count >= _FEWEST_NON_KEYS)


def _filters_for(scorer: Scorer, keys: Keys, non_keys: Keys, method: Method, fpr: float, worst_fpr: float) -> _Parts:
    """Return the model with the empty backup filters that it needs to keep the false positive rate."""
    key_scores, other_scores = scorer(keys), scorer(non_keys)
    if method == "partitioned":
        return _Parts(partitioned_bands(key_scores, other_scores, fpr, worst_fpr), scorer)
    bitmap = ScoreBitmap.of(key_scores)
    passed = bitmap.contains(other_scores).sum() + 1
    share = (passed + passed**0.5) / len(non_keys)  # one standard error above the sample's
    return _Parts(plain_bands(len(keys), min(fpr / share, worst_fpr)), scorer, bitmap)
