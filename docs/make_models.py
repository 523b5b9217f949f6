"""Writes the table of families in `models.md` from what the tests expect of each: `make catalogue`."""

import re
from collections import defaultdict
from pathlib import Path

from components.models.spec import ModelSpec
from orchestrator.config.compose import compose
from orchestrator.planning.shapes import config_of
from tests.families import FAMILIES, family_config
from tests.family_checks import HYBRIDS, WITH_EXPERTS, WITHOUT_PAGED_CACHE
from tests.vllm_families import UNDER_VLLM

PAGE = Path(__file__).with_name("models.md")
_HEADER = ["family", "has", "presets", "native engine", "vLLM"]


def page() -> str:
    presets = _presets()
    rows = [_HEADER, ["---"] * len(_HEADER), *(_row(name, presets[_kind(family_config(name))]) for name in FAMILIES)]
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    return re.sub(r"^\| family \|.*\n(\|.*\n)*", lambda _: table, PAGE.read_text(encoding="utf-8"), flags=re.MULTILINE)


def _row(name: str, presets: list[str]) -> list[str]:
    family, vllm = FAMILIES[name], UNDER_VLLM[name]
    traits = {"experts": name in WITH_EXPERTS, "recurrent layers": name in HYBRIDS, "vision": family.has_vision}
    served = {
        "served": True,
        "only in bfloat16": vllm.precision == "bfloat16",
        "LoRA merged": vllm.merges_lora,
        "reports experts": vllm.reports_routes,
    }
    return [
        family.title,
        _those_that_hold(traits),
        ", ".join(f"`{preset}`" for preset in presets),
        "padded batches" if name in WITHOUT_PAGED_CACHE else "paged cache",
        f"refused: {vllm.refusal}" if vllm.refusal else _those_that_hold(served),
    ]


def _those_that_hold(claims: dict[str, bool]) -> str:
    return ", ".join(claim for claim, holds in claims.items() if holds)


def _presets() -> dict[tuple[str, bool], list[str]]:
    found = defaultdict(list)
    for file in sorted((PAGE.parents[1] / "conf" / "model").glob("[!_]*.yaml")):
        if "_gpu" in file.read_text(encoding="utf-8") and file.stem != "custom":
            path = compose([f"model={file.stem}"]).config["model"]["path"]
            found[_kind(config_of(ModelSpec(path)))].append(file.stem)
    return found


def _kind(config) -> tuple[str, bool]:
    """Gemma 4's two families have one model type."""
    return config.model_type, bool(getattr(config.get_text_config(), "enable_moe_block", False))


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
