"""Settings and presets of the methods that train a head on features."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, PositiveFloat, model_validator

from reelkeep.core.results import Memory
from reelkeep.core.spec import FeatureShape
from reelkeep.model.classifier import MethodSettings, Needs, TaskSizes
from reelkeep.model.gist import GistSettings, statistics_bytes
from reelkeep.research.memory import exemplar_bytes, paper_bytes, paper_pixel_bytes
from reelkeep.research.training.settings import TrainingSettings

# The published method's values, with reelkeep's additions turned off.
PUBLISHED = {
    "epoch_steps": 1,
    "first_positions": 0.0,
    "centre": False,
    "trend": 0.0,
    "mean_frame": False,
    "exemplars": 10,
    "stored_frames": 1,
    "batch_size": 24,
    "learning_rate": 1e-3,
    "weight_decay": 0.05,
    "warmup_epochs": 5,
    "heads": 12,
    "dropout": 0.2,
    "drop_path": 0.2,
    "alpha": 1.0,
    "beta": 1.0,
}

PAPER = PUBLISHED | {
    "epochs": 50,
    "rehearsal_epochs": 30,
    "reference_batch": 0,
    "temporal_layers": 3,
    "temporal_ffn": True,
    "frame_choice": "uniform",
    "sparse_loss": False,
    # The paper does not mention it. Rehearsal inflates a clip's embedding, so that the next task
    # starts with a huge temporal loss, and AdamW's memory of that gradient stalls the MR module.
    "gradient_norm": 1.0,
}

AUTHORS = PUBLISHED | {
    "epochs": 50,
    "rehearsal_epochs": 25,
    "reference_batch": 256,
    "temporal_layers": 1,
    "temporal_ffn": False,
    "frame_choice": "random",
    "sparse_loss": True,
    "gradient_norm": 0.0,
}

# With the rate `auto`, a stage of this many clips or more has the full rate, which finding a course
# in time needs. A smaller one would overfit, so the head gets a share that falls with the square.
FULL_RATE, FULL_RATE_CLIPS, LEAST_RATE_SHARE = 2e-3, 400, 0.1

Scope = Literal["global", "task", "class"]
FrameChoice = Literal["uniform", "random", "attention"]
Retrieval = Literal[
    "anchored", "cross-attention", "self-attention", "add", "multiply", "mlp", "interpolation"
]


class HeadSettings(TrainingSettings, MethodSettings):
    """The settings of a method that trains a temporal encoder and a classifier."""

    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {"paper": PAPER, "authors": AUTHORS}

    epochs: int = Field(default=15, ge=1)
    learning_rate: PositiveFloat | Literal["auto"] = "auto"  # type: ignore[assignment]
    gradient_norm: float = Field(default=1.0, ge=0)
    temporal_layers: int = Field(default=1, ge=1, le=24, frozen=True)
    temporal_ffn: bool = Field(default=False, frozen=True)
    heads: int = Field(default=12, ge=1, le=256, frozen=True)
    temporal_attention: Literal["cross", "self"] = Field(default="cross", frozen=True)
    # The positions' first standard deviation, as a share of that of a clip's frames over time.
    first_positions: float = Field(default=1.0, ge=0, le=100, frozen=True)
    centre: bool = Field(default=True, frozen=True)
    trend: float = Field(default=0.3, ge=0, frozen=True)
    mean_frame: bool = Field(default=True, frozen=True)
    dropout: float = Field(default=0.2, ge=0, lt=1)
    drop_path: float = Field(default=0.0, ge=0, lt=1)

    def for_stage(self, clips: int) -> tuple[Self, float]:
        """Return these settings with a number as their rate, and the head's share of that."""
        if self.learning_rate != "auto":
            return self, 1
        share = min(max((clips / FULL_RATE_CLIPS) ** 2, LEAST_RATE_SHARE), 1)
        return self.model_copy(update={"learning_rate": FULL_RATE}), share

    def least_working_bytes(self, shape: FeatureShape) -> int:
        # Each layer has four square matrices in float32, and saving them makes a copy.
        return 2 * self.temporal_layers * 4 * 4 * shape.width**2


class FinetuneSettings(HeadSettings):
    def planned_memory(self, shape: FeatureShape, tasks: TaskSizes) -> Memory:
        return Memory()


class JointSettings(HeadSettings):
    def planned_memory(self, shape: FeatureShape, tasks: TaskSizes) -> Memory:
        clips = sum(map(sum, tasks))
        paper = paper_bytes(clips * shape.frames, shape.width)
        return Memory(episodic=exemplar_bytes(clips, *shape), paper=paper)


class Budget(NamedTuple):
    exemplars: int
    stored_frames: int


class ExemplarSettings(HeadSettings):
    exemplars: int = Field(default=10, ge=1)
    stored_frames: int = Field(default=2, ge=1, frozen=True)
    frame_choice: FrameChoice = "uniform"
    # Literal alone would refuse the text "8" that --set gives.
    memory_bits: Annotated[
        Literal[8, 32], BeforeValidator(lambda bits: {"8": 8, "32": 32}.get(str(bits), bits))
    ] = Field(default=32, frozen=True)

    def budget(self, frames: int) -> Budget:
        """Return how many exemplars and steps are kept per class, for clips of `frames` steps."""
        return Budget(self.exemplars, min(self.stored_frames, frames))

    def planned_memory(self, shape: FeatureShape, tasks: TaskSizes) -> Memory:
        slots, frames = self.budget(shape.frames)
        exemplars = sum(min(clips, slots) for task in tasks for clips in task)
        episodic = exemplar_bytes(exemplars, frames, shape.width, self.memory_bits)
        return Memory(episodic=episodic, paper=paper_bytes(exemplars * frames, shape.width))


class RehearsalSettings(ExemplarSettings):
    # None: twice `epochs`.
    rehearsal_epochs: int | None = Field(default=None, ge=0)
    rehearse_first_task: bool = True

    @property
    def epochs_of_rehearsal(self) -> int:
        return 2 * self.epochs if self.rehearsal_epochs is None else self.rehearsal_epochs


class InterpolationSettings(RehearsalSettings):
    def needs(self) -> Needs:
        return Needs(frames=True)

    def planned_memory(self, shape: FeatureShape, tasks: TaskSizes) -> Memory:
        slots, pictures = self.budget(shape.frames)
        exemplars = sum(min(clips, slots) for task in tasks for clips in task)
        episodic = exemplar_bytes(exemplars, *shape, self.memory_bits)
        return Memory(episodic=episodic, paper=paper_pixel_bytes(exemplars * pictures))


class BaselineSettings(ExemplarSettings):
    """iCaRL's settings, which BiC and UCIR extend."""

    # These train on whole new clips beside sparse old ones. Drawn positions, or the same ones in
    # every exemplar, would let the head tell old classes from new ones by that alone.
    first_positions: float = Field(default=0.0, ge=0, le=100, frozen=True)
    frame_choice: FrameChoice = "random"
    temporal_consistency: bool = False
    smile: bool = Field(default=False, frozen=True)

    def budget(self, frames: int) -> Budget:
        """With `smile`, spend the same memory on more clips of one frame each, as SMILE does."""
        plain = super().budget(frames)
        return Budget(plain.exemplars * plain.stored_frames, 1) if self.smile else plain


class BicSettings(BaselineSettings):
    temperature: float = Field(default=2.0, gt=0)
    held_out: float = Field(default=0.1, gt=0, le=0.5)


class UcirSettings(BaselineSettings):
    distillation: float = Field(default=5.0, ge=0)
    margin: float = Field(default=0.5, ge=0)
    hard_negatives: int = Field(default=2, ge=1)


class EssentialSettings(RehearsalSettings, GistSettings):
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        **RehearsalSettings.presets,
        # So narrow a module cannot pass a frame through, so it retrieves only a difference.
        "compact": {"retrieval": "anchored", "retrieval_rank": 32, "memory_bits": 8},
    }

    alpha: float = Field(default=10.0, ge=0)
    beta: float = Field(default=1.0, ge=0)
    sparse_loss: bool = False
    retrieval: Retrieval = Field(default="cross-attention", frozen=True)
    retrieval_rank: int = Field(default=0, ge=0, le=8192, frozen=True)
    retrieval_scope: Scope = Field(default="task", frozen=True)
    prompt_scope: Scope = Field(default="task", frozen=True)
    # None: the clip's length.
    prompt_length: int | None = Field(default=None, ge=1, le=1024, frozen=True)
    retrieval_input: Literal["sparse", "dense"] = "sparse"
    retrieve_at_inference: bool = False
    statistics: bool = Field(default=False, frozen=True)
    head_weight: float = Field(default=0.25, ge=0)

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.prompt_length and self.retrieval not in ("cross-attention", "self-attention"):
            raise ValueError("prompt_length needs retrieval=cross-attention or self-attention")
        if self.retrieval_input == "dense" and self.retrieval == "mlp":
            raise ValueError("retrieval=mlp takes a fixed number of frames, so no dense input")
        if self.retrieve_at_inference and {self.retrieval_scope, self.prompt_scope} != {"global"}:
            raise ValueError(
                "retrieve_at_inference needs retrieval_scope=global and prompt_scope=global, "
                "since a new clip's task is not known"
            )
        return self

    @property
    def uses_prompts(self) -> bool:
        return self.retrieval not in ("mlp", "interpolation")

    def planned_memory(self, shape: FeatureShape, tasks: TaskSizes) -> Memory:
        frames, width = shape
        owners = {"global": 1, "task": len(tasks), "class": sum(map(len, tasks))}
        prompts = 4 * (self.prompt_length or frames) * width * owners[self.prompt_scope]
        prompts *= self.uses_prompts
        episodic = super().planned_memory(shape, tasks)
        return replace(
            episodic,
            semantic=prompts,
            retrieval=4 * self._retrieval_parameters(shape) * owners[self.retrieval_scope],
            statistics=statistics_bytes(owners["class"], shape) * self.statistics,
            paper=episodic.paper + prompts,
        )

    def _retrieval_parameters(self, shape: FeatureShape) -> int:
        frames, width = shape
        if self.retrieval == "mlp":
            return (self.budget(frames).stored_frames + 1 + frames) * width**2 + (
                2 + frames
            ) * width
        if self.retrieval in ("add", "multiply", "interpolation"):
            return 0
        inner, hidden = self.retrieval_rank or width, self.retrieval_rank or 4 * width
        return (4 * inner + 2 * hidden + 8) * width + 3 * inner + hidden


class EssentialGistSettings(EssentialSettings):
    statistics: bool = Field(default=True, frozen=True)
