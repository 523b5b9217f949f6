"""The two ways in which weights reach a server: through files, or from GPU to GPU by vLLM's NCCL protocol."""

import json
import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import torch
from safetensors.torch import save_file
from torch import Tensor

from components.engines.vllm.served_model import Weights
from components.engines.vllm.server import Refused, Server, ServerError, free_ports

_BUCKET_BYTES = 1 << 29


def buckets(weights: Weights, most_bytes: int = _BUCKET_BYTES) -> Iterator[dict[str, Tensor]]:
    """Group the weights into buckets of at most `most_bytes`. A larger weight is a bucket of its own."""
    bucket: dict[str, Tensor] = {}
    size = 0
    for name, weight in weights:
        if bucket and size + weight.nbytes > most_bytes:
            yield bucket
            bucket, size = {}, 0
        bucket[name] = weight.contiguous()
        size += weight.nbytes
    if bucket:
        yield bucket


def write_files(weights: Weights, folder: Path) -> None:
    for index, bucket in enumerate(buckets((name, weight.cpu()) for name, weight in weights)):
        write_bucket(bucket, folder, index)


def write_bucket(bucket: dict[str, Tensor], folder: Path, index: int) -> None:
    folder.mkdir(exist_ok=True)
    # Copies, since safetensors refuses weights that share memory, such as a tied head and its embedding.
    copies = {name: weight.to("cpu", copy=True) for name, weight in bucket.items()}
    save_file(copies, folder / f"model-{index:05d}.safetensors", {"format": "pt"})


def load_files(server: Server, folder: Path) -> None:
    # A server that began with dummy weights would otherwise go on using that loader.
    server.post("/collective_rpc", {"method": "update_config", "args": [{"load_config": {"load_format": "auto"}}]})
    server.post("/collective_rpc", {"method": "reload_weights", "kwargs": {"weights_path": str(folder)}})


def load_adapter(server: Server, folder: Path) -> None:
    """Load a LoRA adapter under its folder's name, by which requests then select it."""
    try:
        server.post("/v1/load_lora_adapter", {"lora_name": folder.name, "lora_path": str(folder)})
    except Refused as error:
        raise Refused(
            f"{error}\nA server of your own needs VLLM_ALLOW_RUNTIME_LORA_UPDATING=1, --enable-lora and a "
            "--max-lora-rank that is high enough. Or set engine.merge_lora=true."
        ) from None


class NcclLink:
    """An NCCL group of this GPU and one server's workers. Each server has its own, so that its death breaks no other.

    It speaks to the server's routes itself: they are the same in every accepted vLLM, and vLLM's sender class is not.
    """

    def __init__(self, server: Server, device: torch.device) -> None:
        from vllm.distributed.weight_transfer.nccl_common import trainer_init

        self._server, self._stream = server, torch.cuda.Stream(device)
        self._calls = ThreadPoolExecutor(1)
        address = _own_address(server.url)
        workers = json.loads(server.call("/get_world_size"))["world_size"]
        meeting = {"master_address": address, "master_port": free_ports(1, address)[0], "world_size": 1 + workers}
        joining = {"init_info": meeting | {"rank_offset": 1, "packed": False}}
        joined = self._calls.submit(server.post, "/init_weight_transfer_engine", joining)
        try:
            self._group = trainer_init(meeting)
        except RuntimeError as error:
            cause = joined.exception() if joined.done() else error
            raise ServerError(f"NCCL did not reach {server.url}: {cause}. Try engine.transfer=files.") from error
        joined.result()

    def send(self, bucket: dict[str, Tensor]) -> None:
        """Returns at once, so that all servers receive together. `bucket` has to be kept until `wait` returns."""
        contents = {
            "names": list(bucket),
            "dtype_names": [str(weight.dtype).removeprefix("torch.") for weight in bucket.values()],
            "shapes": [list(weight.shape) for weight in bucket.values()],
        }
        self._answer = self._calls.submit(self._server.post, "/update_weights", {"update_info": contents})
        # On a stream of its own, where a broadcast to a dead server does not hold up training.
        self._stream.wait_stream(torch.cuda.current_stream())
        try:
            for weight in bucket.values():
                self._group.broadcast(weight, src=0, stream=self._stream)
        except RuntimeError as error:
            raise ServerError(f"NCCL lost {self._server.url}: {error}") from error

    def wait(self) -> None:
        self._answer.result()
        self._stream.synchronize()

    def close(self) -> None:
        self._group.destroy()
        self._calls.shutdown(wait=False)


def _own_address(url: str) -> str:
    """This machine's address as that server sees it. Connecting a UDP socket sends nothing."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect((urlsplit(url).hostname, urlsplit(url).port or 80))
        return str(probe.getsockname()[0])
