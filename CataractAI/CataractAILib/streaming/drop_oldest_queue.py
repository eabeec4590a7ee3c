"""A thread-safe queue that drops old items instead of blocking its producer."""

import threading
from collections import deque


class DropOldestQueue[Item]:
    """A consumer up to `max_backlog` items behind gets every item; one further behind skips to the latest."""

    def __init__(self, max_backlog: int) -> None:
        self._max_backlog = max_backlog
        self._items: deque[Item] = deque()
        self._condition = threading.Condition()
        self._has_overflowed = False
        self._is_closed = False

    def put(self, item: Item) -> None:
        """Append `item` without blocking. After an overflow, keep only the latest item until the next `get`."""
        with self._condition:
            self._has_overflowed |= len(self._items) >= self._max_backlog
            if self._has_overflowed:
                self._items.clear()
            self._items.append(item)
            self._condition.notify()

    def get(self) -> Item | None:
        """Block until an item is available and return it, or return None once the queue is closed and empty."""
        with self._condition:
            self._condition.wait_for(lambda: self._items or self._is_closed)
            self._has_overflowed = False
            return self._items.popleft() if self._items else None

    def close(self) -> None:
        """Wake the blocked consumers. Queued items remain available."""
        with self._condition:
            self._is_closed = True
            self._condition.notify_all()
