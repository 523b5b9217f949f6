"""Number types that carry their bounds. A constructor annotated with them has its config checked against them."""

from typing import Annotated

from annotated_types import Ge, Gt, Le

Count = Annotated[int, Ge(0)]
PositiveInt = Annotated[int, Ge(1)]
Positive = Annotated[float, Gt(0)]
NonNegative = Annotated[float, Ge(0)]
Portion = Annotated[float, Gt(0), Le(1)]
Share = Annotated[float, Ge(0), Le(1)]
