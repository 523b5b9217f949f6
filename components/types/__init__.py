"""The nouns of a training step: a `Task` is attempted in `Episode`s, which each get a `Score` and form a `Group`.

`Stateful` is implemented by any component that must go on exactly after a resume. The others only carry data. The
interfaces that users implement stand in each package's `base.py`.
"""

from components.types.batch import AuxiliaryBatch, Group
from components.types.episode import Episode
from components.types.model_names import POLICY, model_key
from components.types.routes import Routes
from components.types.score import Failure, Score
from components.types.stateful import Stateful
from components.types.task import IMAGE_MARK, GivenResponse, ImageSource, Message, SourceRow, Task, text_of
from components.types.tokens import Supports, TokenArray, TokenSequence
from components.types.turns import CUT_OFF, Author, Exchange, Source, StopReason, Turn

__all__ = [
    "CUT_OFF",
    "IMAGE_MARK",
    "POLICY",
    "Author",
    "AuxiliaryBatch",
    "Episode",
    "Exchange",
    "Failure",
    "GivenResponse",
    "Group",
    "ImageSource",
    "Message",
    "Routes",
    "Score",
    "Source",
    "SourceRow",
    "Stateful",
    "StopReason",
    "Supports",
    "Task",
    "TokenArray",
    "TokenSequence",
    "Turn",
    "model_key",
    "text_of",
]
