"""A made-up shop: its web pages, and tasks that can be done only there."""

import random
from collections.abc import Iterator
from dataclasses import dataclass

from components.data.generated.base import Generated, row
from components.data.generated.words import KINDS, THINGS
from components.types import Task
from components.utils.bounds import Count
from components.utils.seeds import derive_seed

_ORDER = (
    '<input type="number" aria-label="Quantity" value="1">'
    "<button onclick=\"localStorage.order = '{thing} ' + document.querySelector('input').value; "
    "this.after('Ordered.')\">Order</button>"
)


def price_of(thing: str) -> int:
    return random.Random(derive_seed("price", thing)).randint(3, 99)


def pages() -> dict[str, str]:
    """The HTML of each page, by its path."""
    shelves = {kind.split()[-1]: things for kind, things in KINDS.items()}
    found = {"index.html": "<h1>Shop</h1>" + "".join(f'<p><a href="{name}.html">{name}</a>' for name in shelves)}
    for name, things in shelves.items():
        found[f"{name}.html"] = f"<h1>{name}</h1>" + "".join(f'<p><a href="{each}.html">{each}</a>' for each in things)
    return found | {
        each: f"<h1>{each[:-5]}</h1><p>Price: {price_of(each[:-5])}</p>{_ORDER.format(thing=each[:-5])}"
        for each in map("{}.html".format, THINGS)
    }


@dataclass
class ShopTasks(Generated):
    """Look up a price, or place an order. The column `check` is JavaScript that says whether the order was placed."""

    examples: Count = 0
    name = "shop"

    def tasks(self) -> Iterator[Task]:
        for thing in THINGS:
            yield row(
                f"What is the price of the {thing}?", str(price_of(thing)), f'answer("{price_of(thing)}")', "price"
            )
            for count in (1, 2, 3):
                check = f"localStorage.order === '{thing} {count}'"
                yield row(f"Order {count} of the {thing}.", None, 'answer("done")', "order", check=check)
