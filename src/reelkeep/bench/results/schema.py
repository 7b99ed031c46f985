"""The schema of results.json. Keys that a later release may add are ignored."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

Count = Annotated[int, Field(ge=0, lt=2**63)]
Size = Annotated[float, Field(ge=0, lt=2**63)]
Percent = Annotated[float, Field(ge=0, le=100.001)]  # A mean may round to just above 100.
Points = dict[
    Literal["dense", "sparse", "learned", "random", "before", "after"], list[tuple[float, float]]
]
Metric = Literal[
    "final_accuracy",
    "average_incremental_accuracy",
    "average_accuracy",
    "average_accuracy_unweighted",
]


class Part(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class MemoryFigures(Part):
    episodic: Count = 0
    semantic: Count = 0
    retrieval: Count = 0
    statistics: Count = 0
    total: Count
    paper: Count


class PublishedFigure(Part):
    accuracy: Percent
    metric: Metric
    memory_mib: Size | None = None
    source: str


class Parameters(Part):
    predictor: Count
    retrieval: Count
    prompts: Count

    @property
    def total(self) -> int:
        return self.predictor + self.retrieval + self.prompts


class Distances(Part):
    task: Count
    clips: Count = 0
    upsampled: Size
    learned: Size
    random: Size | None


class Diagnostics(Part):
    parameters: Parameters | None = None
    distances: list[Distances] = []
    tsne: dict[Literal["retrieval", "prompt"], Points] | None = {}


class Run(Part):
    """One method on one seed. `seconds` leaves out the encoding of clips."""

    name: str = ""
    method: str
    preset: str
    seed: Count
    class_order: list[str] = []
    task_sizes: list[Count] = Field(min_length=1)
    test_clips: list[Count] = []
    accuracy_matrix: list[list[Percent]]
    step_accuracies: list[Percent]
    final_accuracy: Percent
    average_accuracy: Percent | None = None
    average_accuracy_unweighted: Percent | None = None
    average_incremental_accuracy: Percent
    backward_forgetting: float = Field(ge=-100.001, le=100.001)
    per_class: dict[str, Percent] = {}
    confusions: list[tuple[str, str, Annotated[Count, Field(gt=0)]]] = []
    memory: MemoryFigures
    memory_by_task: list[MemoryFigures] = []
    seconds: Size
    settings: dict[str, Any]
    published: PublishedFigure | None = None
    diagnostics: Annotated[Diagnostics, BeforeValidator(lambda v: v or {})] = Diagnostics()
    fingerprint: str = ""
    backbone: str | None = None
    selector_accuracy: Percent | None = None
    zero_shot_accuracy: Percent | None = None

    def beside(self, published: dict[str, Any] | None) -> Self:
        """Return this run with the paper's figure that it is compared with."""
        return self.model_copy(update={"published": published and PublishedFigure(**published)})

    @model_validator(mode="after")
    def _fits_its_tasks(self) -> Self:
        tasks = len(self.task_sizes)
        if [len(row) for row in self.accuracy_matrix] != list(range(1, tasks + 1)):
            raise ValueError("accuracy_matrix does not fit task_sizes")
        if len(self.step_accuracies) != tasks or len(self.memory_by_task) not in (0, tasks):
            raise ValueError("step_accuracies or memory_by_task does not fit task_sizes")
        return self


class Ablation(Part):
    title: str
    source: str
    left_out: list[str] = []


class Setup(Part):
    data: str
    backbone: str | None = None
    device: str | None = None
    protocol: str | None = None
    ablation: Ablation | None = None
    metric: Metric = "average_incremental_accuracy"
    departures: list[str] = []
    code_differences: list[str] = []
    warnings: list[str] = []
    clips: dict[str, Count | None] = {}


class ResultsFile(Part):
    settings: Setup
    versions: dict[str, str]
    runs: list[Run] = Field(min_length=1)

    @model_validator(mode="after")
    def _is_one_bench(self) -> Self:
        if len({len(run.task_sizes) for run in self.runs}) > 1:
            raise ValueError("the runs differ in their number of tasks")
        for run in self.runs:
            for metric in self.settings.metric, run.published and run.published.metric:
                if metric and getattr(run, metric) is None:
                    raise ValueError(f"a run has no {metric}")
        return self
