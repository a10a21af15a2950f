from asyncio import Future
from collections.abc import Callable, Coroutine, Generator, Iterable
from types import GenericAlias
from typing import (
    Any,
    Final,
    Generic,
    Literal,
    Never,
    Protocol,
    TypeAlias,
    TypeVar,
    final,
    overload,
)

from _typeshed import structseq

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
class Settled(structseq[Any], tuple[Literal["fulfilled", "rejected"], _T_co | None, Any]):
    __match_args__: Final = ("status", "value", "reason")
    @property
    def status(self) -> Literal["fulfilled", "rejected"]: ...
    @property
    def value(self) -> _T_co | None: ...
    @property
    def reason(self) -> Any: ...

@final
class Resolvers(structseq[Any], tuple[Promise[_T], _Resolve[_T], _Reject]):
    __match_args__: Final = ("promise", "resolve", "reject")
    @property
    def promise(self) -> Promise[_T]: ...
    @property
    def resolve(self) -> _Resolve[_T]: ...
    @property
    def reject(self) -> _Reject: ...

@final
class Resolver:
    def __call__(self, value: object = None, /) -> None: ...

@final
class Awaiter:
    def __iter__(self) -> Awaiter: ...
    def __next__(self) -> Any: ...

@final
class PromisePart:
    def close(self) -> None: ...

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
    def resolve(cls, value: None = None, /) -> Promise[None]: ...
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
    @overload
    @classmethod
    def all(cls, items: Iterable[_Followed[_U]], /) -> Promise[list[_U]]: ...
    @overload
    @classmethod
    def all(cls, items: Iterable[object], /) -> Promise[list[Any]]: ...
    @overload
    @classmethod
    def all_settled(cls, items: Iterable[_Followed[_U]], /) -> Promise[list[Settled[_U]]]: ...
    @overload
    @classmethod
    def all_settled(cls, items: Iterable[object], /) -> Promise[list[Settled[Any]]]: ...
    @overload
    @classmethod
    def any(cls, items: Iterable[_Followed[_U]], /) -> Promise[_U]: ...
    @overload
    @classmethod
    def any(cls, items: Iterable[object], /) -> Promise[Any]: ...
    @overload
    @classmethod
    def race(cls, items: Iterable[_Followed[_U]], /) -> Promise[_U]: ...
    @overload
    @classmethod
    def race(cls, items: Iterable[object], /) -> Promise[Any]: ...

def start_async_function(coroutine: Coroutine[Any, Any, _T], /) -> Promise[_T]: ...
