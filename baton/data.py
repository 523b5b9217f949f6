"""The built-in data sources, which `data=` chooses from."""

from components.data.arithmetic import Arithmetic
from components.data.file import File
from components.data.generated.consultations import Consultations
from components.data.generated.images import Counting, Grounding, Jigsaw
from components.data.generated.knowledge import Knowledge, corpus
from components.data.generated.language import Choices, Constrained, Reading, Records
from components.data.generated.programs import Functions, Patches, Queries, ToolCalls
from components.data.generated.puzzles import Puzzles
from components.data.generated.scenes import Drawings, Objects, Screens, ShapeClasses
from components.data.generated.segments import Segments
from components.data.generated.shop import ShopTasks, pages
from components.data.generated.sums import Comparisons, Critiques, RandomCalculation, Tagged
from components.data.generated.triplets import Triplets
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
    "Consultations",
    "Counting",
    "Critiques",
    "Drawings",
    "File",
    "Functions",
    "Grounding",
    "Hub",
    "Jigsaw",
    "Knowledge",
    "Mixed",
    "Objects",
    "Patches",
    "Puzzles",
    "Queries",
    "RandomCalculation",
    "Reading",
    "Records",
    "Rounds",
    "Screens",
    "Segments",
    "ShapeClasses",
    "ShopTasks",
    "Tagged",
    "ToolCalls",
    "Toy",
    "Triplets",
    "VerifiersTasks",
    "corpus",
    "pages",
]
