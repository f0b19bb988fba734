"""What `agora train` was asked to do, in a form that can be sent to other processes."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from agora_ray.data.captures.folder import Captures, open_captures
from agora_ray.evaluation.games import GameScorer, judge
from agora_ray.inference.runtime import prepare_process
from agora_ray.training.distributed.process_group import ProcessGroup
from agora_ray.training.game_trainer import GameTrainer
from agora_ray.training.trainer import Trainer

_JUDGED = 40  # Episodes.


@dataclass(frozen=True)
class Job:
    captures: Path
    out: Path
    tier: str
    device: str
    start: Path | None
    total: float  # Seconds or steps.
    in_steps: bool
    only: tuple[str, ...]
    batches: int
    threads: int
    logs: bool

    def run(self, note: Callable[[str], None], rank: int = 0, workers: int = 1) -> None:
        prepare_process(self.threads)
        group = ProcessGroup(self.batches, rank, workers)
        captures = open_captures(self.captures)
        logger = None
        if self.logs and group.is_leader:
            from agora_ray.training.logger import TrainingLogger  # A bare GPU machine lacks tensorboardX.

            logger = TrainingLogger(self.out / "logs", captures)
        if isinstance(captures, Captures):
            trainer = Trainer(self.captures, self.out, self.tier, self.device, self.start, group=group)
            trainer.logger = logger
            trainer.train(self.total, self.only, note, self.in_steps)
            return
        quiet = note if group.is_leader else lambda line: None
        game_trainer = GameTrainer(captures, self.out, quiet, self.tier, self.device, self.start, group)
        game_trainer.logger = logger
        bundle = game_trainer.train(self.total, self.only, self.in_steps)
        held_out = [each for each, held in zip(game_trainer.episodes, game_trainer.held_out, strict=True) if held]
        episodes = held_out[:_JUDGED] or game_trainer.episodes
        del game_trainer
        if group.is_leader:
            dynamics = ("simulation", "play") if not self.only or "simulation" in self.only else ()
            scores = GameScorer(bundle, lambda line: None).against_runs(episodes, ("renderer", *dynamics))
            note(f"Against {len(episodes)} {'held-out' if held_out else 'training'} episodes:")
            for line in judge(scores) or [f"Its pictures score {scores['renderer']['psnr']:.1f} dB."]:
                note(line)
