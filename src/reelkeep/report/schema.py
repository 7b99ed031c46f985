"""What the report reads of results.json. Other keys are ignored, and names become printable."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from reelkeep.core.text import printable

Text = Annotated[str, BeforeValidator(lambda v: printable(v) if isinstance(v, str) else v)]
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


class Memory(Part):
    episodic: Count = 0
    semantic: Count = 0
    retrieval: Count = 0
    statistics: Count = 0
    total: Count
    paper: Count


class Published(Part):
    accuracy: Percent
    metric: Metric
    memory_mib: Size | None = None
    source: Text


class Parameters(Part):
    predictor: Count
    retrieval: Count
    prompts: Count


class Distances(Part):
    task: Count
    upsampled: Size
    learned: Size
    random: Size | None


class Diagnostics(Part):
    parameters: Parameters | None = None
    distances: list[Distances] = []
    tsne: dict[Literal["retrieval", "prompt"], Points] | None = {}


class Run(Part):
    method: Text
    name: Text = ""
    preset: Text
    seed: Count
    task_sizes: list[Count] = Field(min_length=1)
    accuracy_matrix: list[list[Percent]]
    step_accuracies: list[Percent]
    final_accuracy: Percent
    average_incremental_accuracy: Percent
    average_accuracy: Percent | None = None
    average_accuracy_unweighted: Percent | None = None
    backward_forgetting: float = Field(ge=-100.001, le=100.001)
    memory: Memory
    memory_by_task: list[Memory] = []
    per_class: dict[Text, Percent] = {}
    confusions: list[tuple[Text, Text, Annotated[Count, Field(gt=0)]]] = []
    backbone: Text | None = None
    selector_accuracy: Percent | None = None
    zero_shot_accuracy: Percent | None = None
    published: Published | None = None
    diagnostics: Annotated[Diagnostics, BeforeValidator(lambda v: v or {})] = Diagnostics()
    seconds: Size
    settings: dict[Text, Any]

    @model_validator(mode="after")
    def _fits_its_tasks(self) -> Self:
        tasks = len(self.task_sizes)
        if [len(row) for row in self.accuracy_matrix] != list(range(1, tasks + 1)):
            raise ValueError("accuracy_matrix does not fit task_sizes")
        if len(self.step_accuracies) != tasks or len(self.memory_by_task) not in (0, tasks):
            raise ValueError("step_accuracies or memory_by_task does not fit task_sizes")
        return self


class Ablation(Part):
    title: Text
    source: Text
    left_out: list[Text] = []


class Setup(Part):
    data: Text
    backbone: Text | None = None
    device: Text | None = None
    protocol: Text | None = None
    ablation: Ablation | None = None
    metric: Metric = "average_incremental_accuracy"
    departures: list[Text] = []
    code_differences: list[Text] = []
    warnings: list[Text] = []
    clips: dict[Text, Count | None] = {}


class ResultsFile(Part):
    settings: Setup
    versions: dict[Text, Text]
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
