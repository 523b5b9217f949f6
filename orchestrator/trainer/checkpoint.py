"""The trainer's part of a checkpoint: the policy as a Hugging Face model, and all other tensors in `tensors/`.

Those are written by `torch.distributed.checkpoint` as safetensors, so any number of ranks reads what any number wrote.
Each rank saves and loads on its own (`no_dist`), since torch's way of coordinating them sends pickles.
"""

from collections.abc import Mapping
from pathlib import Path

from safetensors import SafetensorError
from torch import Tensor

from components.models.older_configs import add_older_keys
from orchestrator.config.hardware import Hardware
from orchestrator.runs.checkpoints import checksums
from orchestrator.runs.files import flush_to_disk
from orchestrator.runs.tensors import load_tensors, save_tensors
from orchestrator.trainer.background import Background
from orchestrator.trainer.models import Model
from orchestrator.trainer.ranks import Ranks
from orchestrator.trainer.setup import LoadedPolicy


def saved_tensors(models: Mapping[str, Model]) -> dict[str, Mapping[str, Tensor]]:
    return {name: tensors for model in models.values() for name, tensors in model.saved().items()}


def load(models: Mapping[str, Model], checkpoint: Path) -> None:
    load_tensors(saved_tensors(models), checkpoint)


class Writer:
    """Of whole copies of a model only rank 0's is saved. Of a sharded one, each rank writes some of the policy's
    files, and the ranks of the first replica write their shards of all other tensors.
    """

    def __init__(self, models: Mapping[str, Model], loaded: LoadedPolicy, ranks: Ranks, hardware: Hardware) -> None:
        self._models, self._loaded, self._ranks = models, loaded, ranks
        self._writers = ranks.size if hardware.is_sharded(ranks.size) else 1
        self._shards = hardware.shards(ranks.size)
        self._others = range(1, self._writers)
        self.background = Background(ranks.device)

    def size(self) -> int:
        """Of one checkpoint, in bytes."""
        policy = self._loaded.policy
        weights = policy.trainable() if policy.adapter else dict(policy.model.named_parameters())
        sets: list[Mapping[str, Tensor]] = [weights, *saved_tensors(self._models).values()]
        return sum(tensor.numel() * tensor.element_size() for tensors in sets for tensor in tensors.values())

    def gather_own_weights(self) -> dict[str, Tensor]:
        """The policy's weights that this rank writes, whole and in main memory. All ranks have to call it."""
        policy = self._loaded.policy
        own = {name for file in policy.files(self._writers) if file.writer == self._ranks.rank for name in file.weights}
        return {name: weight.cpu() for name, weight in policy.weights_to_save() if name in own}

    def write(self, folder: Path | None, weights: Mapping[str, Tensor]) -> Mapping[str, int]:
        """On rank 0. Returns the checksums of the other ranks' files, and raises `OSError` if any rank cannot write.

        Without a folder, the other ranks are only told that there is nothing to write.
        """
        channel = self._ranks.checkpoints
        for rank in self._others:
            channel.send(rank, folder and str(folder.absolute()))
        try:
            if folder:
                self._write_own(folder, weights)
        except SafetensorError as error:
            raise OSError(str(error)) from None
        finally:
            replies = [channel.receive(rank) for rank in self._others]
        if problem := next((reply for reply in replies if isinstance(reply, str)), None):
            raise OSError(problem)
        return {name: checksum for reply in replies for name, checksum in reply.items()}

    def write_when_asked(self, weights: Mapping[str, Tensor]) -> None:
        """On another rank. It flushes and reads its own files, since rank 0 does not see another machine's cache."""
        channel, reply = self._ranks.checkpoints, {}
        try:
            if folder := channel.receive(0):
                files = self._write_own(Path(folder), weights)
                for file in files:
                    flush_to_disk(file)
                reply = checksums(Path(folder), [str(file.relative_to(folder)) for file in files])
        except (OSError, SafetensorError) as error:
            channel.send(0, str(error))
        else:
            channel.send(0, reply)

    def _write_own(self, folder: Path, weights: Mapping[str, Tensor]) -> list[Path]:
        """Returns the files that hold tensors."""
        rank, files = self._ranks.rank, []
        if rank < self._shards:
            files += save_tensors(saved_tensors(self._models), folder, rank)
        files += self._loaded.policy.save(folder / "model", weights, rank, self._writers)
        if not rank:
            self._loaded.tokenizer.save_pretrained(folder / "model")
            add_older_keys(folder / "model")
        return files
