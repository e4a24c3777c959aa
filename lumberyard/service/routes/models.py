"""The bodies of requests, and of answers."""

import math
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, create_model

from lumberyard.search.request import kinds
from lumberyard.search.request.declaration import Declaration
from lumberyard.search.request.options import DEFAULT_SCAN_LIMIT, Options

# JSON has one kind of number, and many programs write three as 3.0.
_WHOLE = BeforeValidator(lambda number: int(number) if isinstance(number, float) and number.is_integer() else number)
# A long list is not tried as each of its possible types, and one fault in it is enough.
_FIRST_FIT = Field(union_mode="left_to_right")
_FIRST_FAULT = Field(fail_fast=True)

Whole = Annotated[int, Field(ge=-(2**53), le=2**53), _WHOLE]
Count = Annotated[int, Field(ge=0, le=2**53), _WHOLE]
Positive = Annotated[int, Field(ge=1), _WHOLE]
Moment = Annotated[int, _WHOLE] | str
Numbers = Annotated[list[float], _FIRST_FAULT]
Samples = Annotated[list[Annotated[int | float | None, _FIRST_FIT]], _FIRST_FAULT]
Range = Annotated[list[float | None], Field(min_length=2, max_length=2)]
Text = Annotated[str, Field(min_length=0)]  # with a constraint, Pydantic refuses what is not Unicode
Names = Annotated[list[str], Field(max_length=1000)]
TagValues = Annotated[list[str | int], Field(max_length=100_000), _FIRST_FAULT]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


def _json_type(kind: kinds.Kind) -> Any:
    match kind:
        case kinds.Integer(least):
            return Annotated[int, Field(ge=least), _WHOLE]
        case kinds.Number(least, most):
            return Annotated[float, Field(ge=least, le=most if most < math.inf else None)]
        case kinds.Structured():
            return kind.json_type
    return _JSON_TYPES[type(kind)]


_JSON_TYPES: dict[type, Any] = {
    kinds.Switch: bool,
    kinds.Interval: Range,
    kinds.Name: str,
    kinds.Names: str | Names,
    kinds.TagConditions: Annotated[dict[str, str | int | TagValues], Field(max_length=100)] | str,
    kinds.Integers: list[Whole],
    kinds.TimeOrSample: Moment,
    kinds.Length: Annotated[int, Field(ge=0), _WHOLE] | str,
}


def model_of(declaration: type[Declaration], title: str, **other_fields: Any) -> Any:
    """Return the model of a request that has a field for each declared option."""
    fields: dict[str, Any] = {
        name: (_json_type(option.kind), Field(description=option.help))
        if option.is_required
        else (_json_type(option.kind) | None, Field(option.default, description=option.help))
        for name, option in declaration.options().items()
    }
    return create_model(title, __base__=_Strict, **fields, **other_fields)


def keywords_in(body: BaseModel, declaration: type[Declaration]) -> dict[str, Any]:
    """Return the options that a request sets. Null stands for the default, and `scan_limit` can only fall."""
    options = declaration.options()
    keywords = {}
    for name in body.model_fields_set & options.keys():
        kind = options[name].kind
        if (value := getattr(body, name)) is not None:
            keywords[name] = kind.from_json(value) if isinstance(kind, kinds.Structured) else value
    if keywords.get("scan_limit", 0) > DEFAULT_SCAN_LIMIT:
        del keywords["scan_limit"]
    return keywords


Keywords: Any = model_of(Options, "Keywords")


class PatternBody(_Strict):
    pattern: Annotated[Numbers | list[Numbers], _FIRST_FIT] | None = Field(
        default=None, description="Samples, or rows with one for each channel", examples=[[0, 1, 3, 1, 0]]
    )
    step: Annotated[float, Field(ge=1e-9, le=1e9)] | None = Field(
        default=None, description="Seconds between its samples"
    )
    headings: Names | None = Field(default=None, description="The names of its channels")
    pattern_lags: list[Whole] | None = Field(default=None, description="By how many samples each column starts later")


class Stretch(_Strict):
    series: str
    start: Moment
    stop: Moment


class SearchRequest(Keywords, PatternBody):
    like: Stretch | None = Field(default=None, description="Instead of a pattern: search for this, anywhere but there")
    samples: bool | None = Field(False, description="Also return the pattern, and each match's samples")
    format: Literal["json", "csv"] | None = "json"


class BatchRequest(Keywords):
    patterns: Annotated[list[PatternBody | Numbers], Field(max_length=1000)]


class BucketRequest(PatternBody):
    bits: Annotated[int, Field(ge=1, le=8), _WHOLE] = 3
    k: Positive | None = None


class NewSamples(_Strict):
    values: Annotated[Samples | list[Samples], _FIRST_FIT] = Field(description="null is a missing sample")
    dtype: Literal[
        "bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64",
        "float16", "float32", "float64",
    ] = "float64"  # fmt: skip
    times: list[Annotated[int, Field(gt=-(2**63), lt=2**63)] | str] | None = Field(
        default=None,
        description="Of each value: ISO 8601, by default in the index's zone; or nanoseconds since 1970",
    )
    rate: float | str | None = None
    start: str | None = None
    omits_repeats: bool = Field(False, description="They come from a collector that leaves out unchanged values")
    begins_mid_step: bool = Field(False, description="They were resampled, and the first step lacked some rows")
    tags: Annotated[dict[Text, Text], Field(max_length=100)] = Field({}, description="Of a new series, for where")


class AppendRequest(_Strict):
    series: dict[Annotated[str, Field(min_length=1)], Samples | NewSamples]
    fill: Count | str | None = None
    max_gap: float | str | None = None
    resample: float | str | None = Field(None, description="Like fill and max_gap, the build's unless given or 'none'")
    resampled_to: str | None = Field(None, description="The step, if the values are already means of such steps")


class Match(BaseModel):
    series: str
    start: int
    distance: float
    correlation: float
    id: int
    time: str | None
    samples: list[Any] | None = None
    length: int | None = Field(default=None, description="Given if some matches lie in series with another step")


class Answer(BaseModel):
    matches: list[Match]
    exact: bool
    stats: dict[str, Any]
    notes: list[str] = []
    is_pattern_filtered: bool = False
    unseen_bound: float | None = None
    factor: float | None = None
    expected_recall: float | None = None
    pattern: list[Any] | None = None


class Answers(BaseModel):
    answers: list[Answer]


class Failure(BaseModel):
    error: str
    kind: str
