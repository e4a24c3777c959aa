"""Giving a method declared options as its own keywords, for callers, editors and `help()`."""

import inspect
import textwrap
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, cast, overload

from lumberyard.search.request.options import Options

Keywords = ParamSpec("Keywords")
Owner = TypeVar("Owner")
First = TypeVar("First")
Second = TypeVar("Second")
Third = TypeVar("Third")
Result = TypeVar("Result")


class _Decorator(Protocol[Keywords]):
    """For type checkers: a method's last parameter, an `Options`, is replaced by the parameters of `Options`."""

    @overload
    def __call__(
        self, method: Callable[[Owner, First, Options], Result]
    ) -> Callable[Concatenate[Owner, First, Keywords], Result]: ...
    @overload
    def __call__(
        self, method: Callable[[Owner, First, Second, Third, Options], Result]
    ) -> Callable[Concatenate[Owner, First, Second, Third, Keywords], Result]: ...


def with_keywords(method: Any, declaration: Any) -> Any:
    """Return the method with the parameters of a `Declaration` in place of its last one, which gets them checked."""
    signature = inspect.signature(method)
    *own_parameters, last = signature.parameters.values()
    own_names = [parameter.name for parameter in own_parameters]
    own_count = len(own_names)
    option_names = frozenset(inspect.signature(declaration).parameters)

    @wraps(method)
    def call(*arguments: Any, **keywords: Any) -> Any:
        own_keywords = {name: keywords.pop(name) for name in own_names[len(arguments) :] if name in keywords}
        if not keywords.keys() <= option_names:
            raise _unknown_keyword(
                method.__name__, min(keywords.keys() - option_names), [*own_names[1:], *option_names]
            )
        own_keywords[last.name] = declaration(*arguments[own_count:], **keywords)
        return method(*arguments[:own_count], **own_keywords)

    parameters = [*own_parameters, *inspect.signature(declaration).parameters.values()]
    call.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    lines = [
        textwrap.fill(f"{name}: {option.help}", 100, subsequent_indent="    ")
        for name, option in declaration.options().items()
    ]
    call.__doc__ = f"{inspect.getdoc(method)}\n\nOptions:\n" + textwrap.indent("\n".join(lines), "    ")
    return call


def _unknown_keyword(method: str, keyword: str, known: list[str]) -> TypeError:
    return TypeError(f"{method}() has no option {keyword!r}. It takes: {', '.join(sorted(known))}.")


def _expanding(declaration: Callable[Keywords, Options]) -> _Decorator[Keywords]:
    return cast("_Decorator[Keywords]", partial(with_keywords, declaration=declaration))


takes_options = _expanding(Options)
