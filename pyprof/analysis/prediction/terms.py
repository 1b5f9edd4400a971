"""What the user tells a prediction: the price of a GPU-hour, and how much one step consumes."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from pyprof.model.device import Device
from pyprof.model.errors import UsageError
from pyprof.prof.hardware.devices import chosen_devices

Prices = float | Iterable[float] | Mapping[str, float] | None


class Terms(NamedTuple):
    """For one prediction. The counts are of one step of the whole job."""

    price: float | None = None
    samples: float | None = None
    tokens: float | None = None


class Stated(NamedTuple):
    """The values of `--price`, `--samples` and `--tokens`, which may give each prediction other terms."""

    prices: tuple[str, ...] = ()
    samples: str | None = None
    tokens: str | None = None

    @staticmethod
    def of(price: Prices, samples: object, tokens: object) -> "Stated":
        """From the arguments of a Python function."""
        if isinstance(price, Mapping):
            prices = [f"{name}={own}" for name, own in price.items()]
        elif isinstance(price, Iterable) and not isinstance(price, str):
            prices = list(map(str, price))
        else:
            prices = [] if price is None else [str(price)]
        return Stated(tuple(prices), *(None if each is None else str(each) for each in (samples, tokens)))

    def terms(self, targets: Sequence[Device], target: Device | None, names: Mapping[str, object]) -> Terms:
        """`target` is one of `targets`, or None for the recorded GPU. The counts may use `names` as factors."""
        return Terms(
            self._price(targets, target),
            _product("--samples", self.samples, names),
            _product("--tokens", self.tokens, names),
        )

    def _price(self, targets: Sequence[Device], target: Device | None) -> float | None:
        plain = [_price_in(text) for text in self.prices if "=" not in text]
        if len(plain) > 1 and len(plain) != len(targets):
            raise UsageError('give one --price, or one for each --on, or name them as in --price "L4=0.8"')
        price = plain[targets.index(target) if target and len(plain) > 1 else 0] if plain else None
        for text in (text for text in self.prices if "=" in text):
            name, own = text.rpartition("=")[0], _price_in(text)
            known = {each.name for each in targets}
            named = {name} if name in known else {each.name for each in chosen_devices(name, "--price")}
            if not named & known:
                raise UsageError(f"--price {text}: that GPU is not among those of --on")
            if target and target.name in named:
                price = own
        return price


def _positive(text: object) -> float | None:
    try:
        number = float(str(text))
    except ValueError:
        return None
    return number if 0 < number < math.inf else None


def _price_in(text: str) -> float:
    if (price := _positive(text.rpartition("=")[2].removeprefix("$"))) is None:
        raise UsageError(f'--price {text}: give the price of one GPU for an hour, such as 2.5 or "L4=0.8"')
    return price


def _product(option: str, text: str | None, names: Mapping[str, object]) -> float | None:
    """The value of a text such as `batch-size*2048*gpus/2`."""
    if text is None:
        return None
    values = {name.replace("_", "-"): value for name, value in names.items()}
    product = 1.0
    for sign, word in re.findall(r"([*/])([^*/]*)", f"*{text}"):
        factor = _positive(values.get(word.strip().replace("_", "-"), word))
        if factor is None:
            raise UsageError(
                f"{option} {text}: give a number above 0, or a product of numbers and of {', '.join(names)}"
            )
        product = product * factor if sign == "*" else product / factor
    return product
