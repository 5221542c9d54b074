"""The run's budget. A request goes out only if it would fit at its worst, beside all that are in flight."""

import math
import threading
from collections.abc import Callable


class Purse:
    def __init__(self, budget: float | None) -> None:
        self.budget = math.inf if budget is None else budget
        self.spent = 0.0
        self.doubtful = 0.0
        """What replies that gave no counts may have cost, on top of `spent`."""
        self.lacked: float | None = None
        """What a request needed that can never fit. The run is then over."""
        self._held: list[float] = []
        self._changed = threading.Condition()

    @property
    def left(self) -> float:
        return self.budget - self.spent - self.doubtful

    def reserve(self, worst: float, wanted: Callable[[], bool] = lambda: True) -> bool:
        """Waits while requests in flight may still leave room."""
        with self._changed:
            while wanted():
                if sum(self._held) + worst <= self.left:
                    self._held.append(worst)
                    return True
                if worst > self.left:
                    self.lacked = worst
                    break
                self._changed.wait(0.5)
            return False

    def settle(self, worst: float, cost: float, *, certain: bool = True) -> None:
        with self._changed:
            self._held.remove(worst)
            self.spent += cost
            self.doubtful += 0 if certain else max(worst - cost, 0)
            self._changed.notify_all()
