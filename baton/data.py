"""The built-in data sources, which `data=` chooses from."""

from components.data.arithmetic import Arithmetic
from components.data.file import File
from components.data.generated.images import Counting, Grounding, Jigsaw
from components.data.generated.knowledge import Knowledge, corpus
from components.data.generated.language import Choices, Constrained, Reading, Records
from components.data.generated.programs import Functions, Patches, Queries, ToolCalls
from components.data.generated.puzzles import Puzzles
from components.data.generated.segments import Segments
from components.data.generated.sums import Comparisons, Critiques, RandomCalculation, Tagged
from components.data.hub import Hub
from components.data.mixed import Mixed
from components.data.rounds import Rounds
from components.data.toy import Toy
from components.data.verifiers import VerifiersTasks

__all__ = [
    "Arithmetic",
    "Choices",
    "Comparisons",
    "Constrained",
    "Counting",
    "Critiques",
    "File",
    "Functions",
    "Grounding",
    "Hub",
    "Jigsaw",
    "Knowledge",
    "Mixed",
    "Patches",
    "Puzzles",
    "Queries",
    "RandomCalculation",
    "Reading",
    "Records",
    "Rounds",
    "Segments",
    "Tagged",
    "ToolCalls",
    "Toy",
    "VerifiersTasks",
    "corpus",
]
