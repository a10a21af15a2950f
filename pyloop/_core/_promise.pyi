from asyncio import Future
from collections.abc import Callable, Coroutine, Generator, Iterable
from types import GenericAlias
from typing import (
    Any,
    Generic,
    Literal,
    NamedTuple,
    Never,
    Protocol,
    TypeAlias,
    TypeVar,
    final,
    overload,
)

_T = TypeVar("_T")
_U = TypeVar("_U")
_V = TypeVar("_V")
_T_co = TypeVar("_T_co", covariant=True)
_T_contra = TypeVar("_T_contra", contravariant=True)

_Followed: TypeAlias = Promise[_T] | Future[_T] | Coroutine[Any, Any, _T]

class _Resolve(Protocol[_T_contra]):
    def __call__(self, value: _Followed[_T_contra] | _T_contra = ..., /) -> None: ...

class _Reject(Protocol):
    def __call__(self, reason: object = None, /) -> None: ...

class AggregateError(Exception):
    errors: list[Any]

class RejectionError(Exception):
    reason: Any

@final
class Settled(NamedTuple, Generic[_T_co]):
    status: Literal["fulfilled", "rejected"]
    value: _T_co | None
    reason: Any

@final
class Resolvers(NamedTuple, Generic[_T]):
    promise: Promise[_T]
    resolve: _Resolve[_T]
    reject: _Reject

@final
class Promise(Generic[_T_co]):
    def __new__(cls, executor: Callable[[_Resolve[_T_co], _Reject], object]) -> Promise[_T_co]: ...
    def __class_getitem__(cls, item: Any, /) -> GenericAlias: ...
    def __await__(self) -> Generator[Any, None, _T_co]: ...
    @property
    def state(self) -> Literal["pending", "fulfilled", "rejected"]: ...
    @overload
    def then(
        self, on_value: Callable[[_T_co], _Followed[_U]], on_error: None = None
    ) -> Promise[_U]: ...
    @overload
    def then(self, on_value: Callable[[_T_co], _U], on_error: None = None) -> Promise[_U]: ...
    @overload
    def then(
        self,
        on_value: Callable[[_T_co], _Followed[_U]],
        on_error: Callable[[Any], _Followed[_V] | _V],
    ) -> Promise[_U | _V]: ...
    @overload
    def then(
        self, on_value: Callable[[_T_co], _U], on_error: Callable[[Any], _Followed[_V] | _V]
    ) -> Promise[_U | _V]: ...
    @overload
    def then(
        self, on_value: None = None, on_error: Callable[[Any], _Followed[_V] | _V] | None = None
    ) -> Promise[_T_co | _V]: ...
    @overload
    def catch(self, on_error: Callable[[Any], _Followed[_U]], /) -> Promise[_T_co | _U]: ...
    @overload
    def catch(self, on_error: Callable[[Any], _U], /) -> Promise[_T_co | _U]: ...
    def finally_(self, callback: Callable[[], object], /) -> Promise[_T_co]: ...
    @overload
    @classmethod
    def resolve(cls, /) -> Promise[None]: ...
    @overload
    @classmethod
    def resolve(cls, value: _Followed[_U], /) -> Promise[_U]: ...
    @overload
    @classmethod
    def resolve(cls, value: _U, /) -> Promise[_U]: ...
    @classmethod
    def reject(cls, reason: object, /) -> Promise[Never]: ...
    @classmethod
    def with_resolvers(cls) -> Resolvers[Any]: ...
    @classmethod
    def all(cls, items: Iterable[_Followed[_U] | _U], /) -> Promise[list[_U]]: ...
    @classmethod
    def all_settled(cls, items: Iterable[_Followed[_U] | _U], /) -> Promise[list[Settled[_U]]]: ...
    @classmethod
    def any(cls, items: Iterable[_Followed[_U] | _U], /) -> Promise[_U]: ...
    @classmethod
    def race(cls, items: Iterable[_Followed[_U] | _U], /) -> Promise[_U]: ...

def start_async_function(coroutine: Coroutine[Any, Any, _T], /) -> Promise[_T]: ...
