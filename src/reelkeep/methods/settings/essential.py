"""Settings of ESSENTIAL."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from reelkeep.core.results import Memory
from reelkeep.core.spec import FeatureShape
from reelkeep.memory.accounting import statistics_bytes
from reelkeep.methods.settings.base import TaskSizes
from reelkeep.methods.settings.gist import GistSettings
from reelkeep.methods.settings.head import PAPER, RehearsalSettings

Scope = Literal["global", "task", "class"]
Retrieval = Literal[
    "anchored", "cross-attention", "self-attention", "add", "multiply", "mlp", "interpolation"
]


class EssentialSettings(RehearsalSettings, GistSettings):
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        **RehearsalSettings.presets,
        # Rehearsal inflates the clip's embedding, so that the next task starts with a huge temporal
        # loss. Unless its gradient is clipped, AdamW's memory of it stalls the MR module.
        "paper": PAPER | {"gradient_norm": 1.0},
        "compact": {"retrieval_rank": 32, "memory_bits": 8},
    }

    alpha: float = Field(default=300.0, ge=0)
    beta: float = Field(default=10.0, ge=0)
    sparse_loss: bool = True
    retrieval: Retrieval = Field(default="anchored", frozen=True)
    retrieval_rank: int = Field(default=0, ge=0, le=8192, frozen=True)
    retrieval_scope: Scope = Field(default="task", frozen=True)
    prompt_scope: Scope = Field(default="task", frozen=True)
    # None: the clip's length.
    prompt_length: int | None = Field(default=None, ge=1, le=1024, frozen=True)
    retrieval_input: Literal["sparse", "dense"] = "sparse"
    retrieve_at_inference: bool = False
    statistics: bool = Field(default=True, frozen=True)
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
