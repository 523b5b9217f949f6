"""`plan`: what a run needs on a named GPU, from its models' configs alone."""

import argparse
import dataclasses
import json
import math
import re
from typing import Any

from components.engines.spec import Auto, Native
from components.engines.vllm.spec import Vllm, VllmServer, why_unusable
from components.errors import ConfigError, did_you_mean
from orchestrator.cluster.settings import Slurm
from orchestrator.commands._arguments import Parser, add_config_dir, composed_from
from orchestrator.config.job import Job, check
from orchestrator.console import columns, counted, labelled
from orchestrator.planning.machines import GB, GPUS, Gpu, Machine
from orchestrator.planning.save_time import save_seconds, warning_seconds

_GPUS_PER_NODE = 8


def main(arguments: list[str]) -> int:
    parser = Parser("plan", "Say what a run needs of GPU memory, main memory and disk, and whether it fits.")
    parser.add_argument("overrides", nargs="*", help="those of the run; a FILE.yaml to start from")
    parser.add_argument("--gpu", help=f"one of {', '.join(GPUS)}; by default hardware.gpu_type, or else h100")
    parser.add_argument("--gpus", type=_positive, help="GPUs in each machine, where the config leaves that open")
    parser.add_argument("--host-gb", type=_positive, help="main memory of each machine; by default a usual node's")
    parser.add_argument("--eval", action="store_true", help="plan the `eval` command, and not training")
    parser.add_argument("--json", action="store_true", help="print it as JSON")
    add_config_dir(parser)
    parser.set_defaults(config_path=None, config_name=None)
    options = parser.parse_intermixed_args(arguments)
    job = check(composed_from(options).config, runs_here=False)
    gpu = _gpu(options.gpu or getattr(job.hardware, "gpu_type", None) or "h100")
    plan = _plan(job, gpu, options)
    print(json.dumps(plan, indent=2) if options.json else _as_text(plan))
    return 0


def _positive(text: str) -> int:
    if not text.isdigit() or not int(text):
        raise argparse.ArgumentTypeError(f"{text} is not a whole number above 0")
    return int(text)


def _gpu(name: str) -> Gpu:
    key = name.lower().replace(" ", "").replace("_", "-").removesuffix("-80gb")
    if key not in GPUS:
        raise ConfigError(f"Baton knows no GPU named {name}. {did_you_mean(key, GPUS)} Name it with --gpu.")
    return GPUS[key]


def _machine(job: Job, gpu: Gpu, options: argparse.Namespace) -> tuple[Machine, int]:
    """Returns the machine to plan for, and its number of GPUs per node, which includes those of vLLM servers."""
    hardware, engine = job.hardware, job.engine
    slurm = hardware if isinstance(hardware, Slurm) else None
    nodes, asked = (slurm.nodes, slurm.sbatch.get("gpus-per-node")) if slurm else (1, None)
    shares_nodes = isinstance(engine, VllmServer) and not (engine.urls or (slurm and slurm.server_nodes))
    gpus = options.gpus or (int(str(asked).rpartition(":")[2]) if asked else None)
    has_several = hardware.strategy != "auto" or hardware.replicas * hardware.context_parallel > 1
    if shares_nodes or (has_several and not hardware.devices):
        gpus = gpus or _GPUS_PER_NODE
    gpus = max(gpus or 1, hardware.devices or 1)
    ranks = hardware.devices or gpus
    host = (options.host_gb or gpu.host_gb * gpus) * GB
    if slurm and not options.host_gb and (size := re.fullmatch(r"([1-9]\d*)(.)B?", (slurm.memory or "").upper())):
        host = int(size[1]) * 1024 ** (2 + "MGT".index(size[2]))
    if hardware.accelerator == "cpu":
        return Machine(None, int(host), False, hardware.local_ranks(), nodes), 0
    if (
        shares_nodes
        and isinstance(engine, VllmServer)
        and gpus - ranks < (engine.servers or 1) * engine.tensor_parallel
    ):
        raise ConfigError(
            f"{counted(ranks, 'rank')} leave too few of {counted(gpus, 'GPU')} for engine=vllm_server. Lower "
            "hardware.devices, or raise --gpus. Without engine=vllm_server, `plan` advises a split."
        )
    return Machine(int(gpu.memory_gb * GB), int(host), gpu.has_bfloat16, ranks, nodes), gpus


def _plan(job: Job, gpu: Gpu, options: argparse.Namespace) -> dict[str, Any]:
    from orchestrator.planning import advice, wording
    from orchestrator.planning.estimate import STATE
    from orchestrator.planning.mesh import check_mesh
    from orchestrator.planning.planner import Planner
    from orchestrator.planning.shapes import Shapes

    machine, gpus = _machine(job, gpu, options)
    shapes, notes = Shapes.of(job), []
    if not options.eval:
        check_mesh(job, machine.ranks)
    if isinstance(job.engine, Auto) and machine.gpu_memory and (reason := why_unusable()):
        notes.append(f"This is the native engine's plan, since {reason}. Add engine=vllm to plan for that.")
    chosen = job.with_engine_chosen(has_gpu=bool(machine.gpu_memory), has_images=bool(shapes.policy.tower_weights))
    planner = Planner(chosen, shapes, machine, "eval" if options.eval else "train")
    estimate = planner.estimate()
    notes.append(f"Prompts are taken to be as long as model.max_prompt_tokens={job.model.max_prompt_tokens} allows.")
    can_split = gpus > 1 and not options.eval and job.rollout.samples and not shapes.policy.tower_weights
    split = advice.split_between_trainer_and_servers(planner, gpu, gpus) if can_split else None
    saving = save_seconds(planner.checkpoint_bytes, job.hardware, machine.ranks_per_node, machine.nodes)
    parts = {name: getattr(estimate, name) for name in ("resident", "updating", "generating", "server", "host", "disk")}
    return {
        "fits": estimate.fits,
        "gpu": gpu.name if machine.gpu_memory else None,
        "gpu_gb": _gb(estimate.gpu_peak),
        "update_gb": _gb(estimate.resident.get(STATE, 0) + sum(estimate.updating.values())),
        "host_gb": _gb(estimate.host_peak),
        "disk_gb": _gb(sum(estimate.disk.values())),
        "traffic_bytes_per_weight": round(planner.policy.traffic / shapes.policy.weights, 2),
        "save_seconds": None if options.eval else round(saving),
        "available": {"gpu_gb": _gb(machine.gpu_memory or 0), "host_gb": _gb(machine.host_memory)},
        "weights": shapes.policy.weights,
        "settings": {
            "model.path": job.model.path,
            "model.lora.rank": job.model.lora.rank,
            "model.quantize": job.model.quantize,
            "model.gradient_checkpointing": job.model.gradient_checkpointing,
            "batch.max_tokens": estimate.micro_batch_tokens,
            "hardware.nodes": machine.nodes,
            "hardware.devices": machine.ranks_per_node,
            "hardware.strategy": "fsdp" if job.hardware.is_sharded(machine.ranks) else "ddp",
            "hardware.replicas": job.hardware.replicas,
            "hardware.context_parallel": job.hardware.context_parallel,
            **_time_to_save(job, 0 if options.eval else saving),
            "hardware.precision": "bfloat16" if planner.policy.compute_bytes == 2 else "float32",
            "engine": {Native: "native", Vllm: "vllm", VllmServer: "vllm_server"}.get(type(chosen.engine), "custom"),
            **{
                f"engine.{key}": value
                for key in ("gpu_share", "cache_tokens")
                if (value := getattr(estimate.engine, key, None))
            },
        },
        "cached_sequences": None if math.isinf(estimate.cached_sequences) else max(0, int(estimate.cached_sequences)),
        "parts": {phase: {name: _gb(size) for name, size in sizes.items()} for phase, sizes in parts.items() if sizes},
        "problems": wording.why_not(estimate),
        "fits_with": [] if estimate.fits else advice.settings_that_fit(planner) or _on_gpus(job, gpu, options),
        "split": split and dataclasses.asdict(split),
        "notes": notes,
    }


def _time_to_save(job: Job, saving: float) -> dict[str, int]:
    if not isinstance(job.hardware, Slurm):
        return {}
    return {"hardware.time_to_save": job.hardware.time_to_save or warning_seconds(saving)}


def _on_gpus(job: Job, gpu: Gpu, options: argparse.Namespace) -> list[list[str]]:
    """Returns settings that move a run to GPUs, if it is too large for the CPU that it was planned for."""
    if job.hardware.accelerator != "cpu":
        return []
    plan = _plan(dataclasses.replace(job, hardware=dataclasses.replace(job.hardware, accelerator="gpu")), gpu, options)
    return [["hardware.accelerator=gpu", *overrides] for overrides in ([[]] if plan["fits"] else plan["fits_with"])]


def _gb(size: int) -> float:
    return round(size / GB, 2)


def _as_text(plan: dict[str, Any]) -> str:
    from orchestrator.planning.wording import what_to_set

    settings, available = dict(plan["settings"]), plan["available"]
    ranks = settings["hardware.devices"] * settings["hardware.nodes"]
    place = f"{ranks} × {plan['gpu']}" if plan["gpu"] else f"the CPU, {counted(ranks, 'rank')}"
    titles = {
        "resident": "Each rank, throughout",
        "updating": "and while it updates",
        "generating": "or while it generates",
        "server": "Each GPU of a server",
        "host": "Each machine's main memory",
        "disk": "Disk",
    }
    rows = [
        ("" if number else titles[phase], f"{size:8,.1f} GB", name)
        for phase, sizes in plan["parts"].items()
        for number, (name, size) in enumerate(sizes.items())
    ]
    peaks = [("GPU", f"{plan['gpu_gb']:,.1f} GB of {available['gpu_gb']:,.1f}")] if plan["gpu"] else []
    peaks += [("Main memory", f"{plan['host_gb']:,.1f} GB of {available['host_gb']:,.0f} (see --host-gb)")]
    peaks += [("Disk", f"{plan['disk_gb']:,.1f} GB")]
    if plan["traffic_bytes_per_weight"]:
        peaks.append(("FSDP2", f"moves {plan['traffic_bytes_per_weight']:g} bytes a weight in each micro-batch"))
    if plan["save_seconds"]:
        peaks.append(("A save", f"about {plan['save_seconds']:,} s"))
    if plan["cached_sequences"] is not None:
        peaks.append(("KV cache", f"room for {counted(plan['cached_sequences'], 'sequence')} of the greatest length"))
    lines = [f"{settings.pop('model.path')}, {plan['weights'] / 1e9:.3g}B weights, on {place}", columns(rows, "  ")]
    lines += ["\nAt the peak", labelled(peaks), "\nSettings"]
    lines += [labelled([(key, json.dumps(value).strip('"')) for key, value in settings.items()]), ""]
    if plan["fits"]:
        lines.append("It fits.")
    else:
        lines += ["It does not fit.", *plan["problems"], what_to_set(plan["fits_with"])]
    if split := plan["split"]:
        lines.append(
            f"With responses at their limit, generation is about {split['generation_share']:.0%} of the work. For "
            f"servers beside the trainer, give {split['trainer_gpus']} GPUs of each machine to the trainer and "
            f"{split['server_gpus']} to them:\n  {' '.join(split['overrides'])}"
        )
    return "\n".join([*lines, *plan["notes"]])
