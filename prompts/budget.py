"""What calls to a model cost, and the limit on it."""

import threading
from dataclasses import dataclass, field

import genai_prices


@dataclass
class Budget:
    """A call is booked at its highest possible cost before it starts, so calls side by side can't overspend."""

    model: str
    most_usd: float
    most_tokens: int
    prices: tuple[float, float] | None = None
    """Dollars for a million input and output tokens, in place of the published ones."""
    usd: float = 0
    tokens: int = 0
    _under_way: int = 0
    _changed: threading.Condition = field(default_factory=threading.Condition)

    def price(self, read: int, written: int) -> float | None:
        """None if the model has no known price."""
        if self.prices:
            return (read * self.prices[0] + written * self.prices[1]) / 1e6
        usage = genai_prices.Usage(input_tokens=read, output_tokens=written)
        for name in (self.model, self.model.rpartition("/")[2]):
            try:
                return float(genai_prices.calc_price(usage, name).total_price)
            except LookupError:
                continue
        return None

    def book(self, read: int, written: int) -> bool:
        """False if it does not fit, even once the calls under way have given back what they didn't use."""
        usd = self.price(read, written) or 0
        with self._changed:
            while self.usd + usd > self.most_usd or self.tokens + read + written > self.most_tokens:
                if not self._under_way:
                    return False
                self._changed.wait()
            self.usd, self.tokens = self.usd + usd, self.tokens + read + written
            self._under_way += 1
            return True

    def settle(self, booked: tuple[int, int], used: tuple[int, int]) -> None:
        difference = (self.price(*used) or 0) - (self.price(*booked) or 0)
        with self._changed:
            self.usd, self.tokens = max(0, self.usd + difference), self.tokens + sum(used) - sum(booked)
            self._under_way -= 1
            self._changed.notify_all()
