"""Undoing what a kernel's Python has changed: variables, attributes, lists, dicts and sets."""

from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")


class Scope(dict[str, Any]):
    """A function's variables. Unlike a dict, it may gain a name in one arm only."""


class Mark(NamedTuple):
    length: int
    clock: int


class Journal:
    def __init__(self) -> None:
        self._entries: list[tuple[Any, Any]] = []  # a holder, and its contents before a change
        self._births: dict[int, tuple[int, Any]] = {}
        self._caches: set[int] = set()
        self._clock = 0

    def tick(self) -> int:
        self._clock += 1
        return self._clock

    def fresh(self, holder: T) -> T:
        """Note that it was just made: no arm that began earlier needs to undo its changes."""
        self._births.setdefault(id(holder), (self.tick(), holder))
        return holder

    def is_made_here(self, holder: Any) -> bool:
        return id(holder) in self._births

    def changing(self, holder: T) -> T:
        self._entries.append((holder, contents_of(holder)))
        return holder

    def as_cache(self, holder: dict[Any, Any]) -> None:
        """What an arm or a pass adds to this dict is forgotten at its end."""
        self._caches.add(id(holder))

    def is_cache(self, holder: Any) -> bool:
        return id(holder) in self._caches

    def refill(self, holder: Any, contents: Any) -> None:
        _put(self.changing(holder), contents)

    def mark(self) -> Mark:
        return Mark(len(self._entries), self._clock)

    def undo(self, mark: Mark) -> dict[int, tuple[Any, Any]]:
        """Go back. Returns each older holder that had changed, with its changed contents."""
        changed: dict[int, tuple[Any, Any]] = {}
        oldest: dict[int, Any] = {}
        for holder, before in self._entries[mark.length :]:
            key = id(holder)
            if key not in changed and self._births.get(key, (0,))[0] <= mark.clock:
                changed[key], oldest[key] = (holder, contents_of(holder)), before
        del self._entries[mark.length :]
        for key, (holder, _) in changed.items():
            _put(holder, oldest[key])
        return {key: pair for key, pair in changed.items() if key not in self._caches}


def contents_of(holder: Any) -> Any:
    """A copy of a container, or a dict of an object's attributes."""
    if isinstance(holder, list | set):
        return holder.copy()
    if isinstance(holder, dict):
        return dict(holder)
    slots = (name for each in type(holder).__mro__ for name in vars(each).get("__slots__", ()))
    held = {x: getattr(holder, x) for x in slots if not x.startswith("__") and hasattr(holder, x)}
    return held | getattr(holder, "__dict__", {})


def _put(holder: Any, contents: Any) -> None:
    if isinstance(holder, list):
        holder[:] = contents
    elif isinstance(holder, dict | set):
        holder.clear()
        holder.update(contents)
    else:
        for name in contents_of(holder).keys() - contents.keys():
            object.__delattr__(holder, name)
        for name, value in contents.items():
            object.__setattr__(holder, name, value)
